"""YAML as people type it: every scalar stays text until the setting that takes it gives it a type."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from flint_cli.support.errors import InputError
from flint_cli.support.files import read_text

MAX_BYTES = 1_000_000
MAX_ALIASES = 20
MAX_DEPTH = 20


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("null", re.compile(r"^(~|null|)$"), ["~", "n", ""])
_Loader.add_constructor("null", lambda loader, node: None)


def parse_yaml(text: str, origin: str) -> Any:
    try:
        _check_limits(text, origin)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin}{line}: {error.problem}. Mend the YAML there.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not readable YAML: {error}") from None


def _check_limits(text: str, origin: str) -> None:
    aliases = 0
    depth = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.AliasEvent):
            aliases += 1
        elif isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if aliases > MAX_ALIASES or depth > MAX_DEPTH:
            raise InputError(f"{origin} is over the limit of {MAX_ALIASES} YAML aliases or {MAX_DEPTH} levels.")


def read_mapping(path: Path) -> dict[Any, Any]:
    """Read a file of `key: value` lines. An empty file is an empty mapping."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a YAML file.")
    content = parse_yaml(read_text(path), str(path))
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must hold 'key: value' lines, with a space after each colon.")
    return content or {}


def dump_yaml(value: Any) -> str:
    # PyYAML writes Unicode's rarer line breaks in a form that it reads back as spaces.
    plain = not re.search(r"\\(u0085|u2028|u2029)", json.dumps(value))
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=plain)
