"""YAML as people type it: every scalar stays text until the setting that takes it gives it a type."""

import io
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
        aliases += isinstance(event, yaml.AliasEvent)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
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


def updated_yaml(text: str, content: dict[Any, Any]) -> str:
    """`text`, a valid YAML mapping or only comments, changed to hold `content`.

    Comments stay where they are. Those of what is removed move to the end.
    """
    from ruamel.yaml import YAML

    editor = YAML()
    editor.preserve_quotes = True
    editor.width = MAX_BYTES
    document = editor.load(text)
    stream = io.StringIO()
    if not document:
        stream.writelines(f"{comment}\n" for comment in _comments(text))
    if content:
        editor.dump(_merged(document or None, content), stream)
    kept = "\n".join(_comments(stream.getvalue()))
    return stream.getvalue() + "".join(f"{comment}\n" for comment in _comments(text) if comment not in kept)


def _merged(old: Any, new: Any) -> Any:
    """`old`, which carries the comments, with as few changes as make it `new`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in [key for key in old if key not in new]:
            del old[key]
        for place, (key, value) in enumerate(new.items()):
            if key in old:
                old[key] = _merged(old[key], value)
            else:
                old.insert(place, key, value)  # type: ignore[attr-defined]
        return old
    if isinstance(old, list) and isinstance(new, list):
        for place in reversed([place for place, item in enumerate(old) if item not in new]):
            del old[place]
        old.extend(item for item in new if item not in old)
    return old if old == new and isinstance(old, str) == isinstance(new, str) else new


def _comments(text: str) -> list[str]:
    """Whatever starts with # outside the scalars."""
    scalars = [token for token in yaml.scan(text, _Loader) if isinstance(token, yaml.ScalarToken)]
    ends = [0, *(mark.index for token in scalars for mark in (token.start_mark, token.end_mark) if mark), len(text)]
    gaps = (text[start:end] for start, end in zip(ends[::2], ends[1::2], strict=True))
    return [comment.rstrip() for gap in gaps for comment in re.findall("#.*", gap)]
