"""`--classes`: the names of a model's outputs, typed out or in the file that its training left."""

import ast
import csv
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import read_json, read_text
from flint_cli.support.yaml_text import parse_yaml

# Where transformers, timm, torchvision, Keras and YOLO keep the classes among other settings.
KEYS = ["id2label", "label2id", "class_to_idx", "idx_to_class", "class_indices", "class_names", "label_names"]
KEYS += ["classes", "labels", "names", "categories"]
_NUMBERED_LINE = re.compile(r"(\d+)\s*[:,;\t]\s*(.+)")
Name = str | int | float


def class_list(value: str | None) -> list[str] | None:
    """Names joined by commas, or a file: a name to a line, or a JSON or YAML list or mapping."""
    if value is None:
        return None
    path = Path(value).expanduser()
    if "," in value and not os.path.isfile(path):  # noqa: PTH113 (Path.is_file fails on an overlong text.)
        return _joined(value)
    if not path.exists():
        raise InputError(f"--classes {value}: there is no such file. Give a file, or names as A,B.")
    text = read_text(path).strip()
    if not text:
        raise InputError(f"--classes {value} is empty. Write one name per line.")
    if path.suffix.lower() == ".json" or re.match(r'[\[{]\s*"', text):
        return _names(read_json(path), path)
    if path.suffix.lower() in (".yaml", ".yml"):
        return _names(parse_yaml(text, str(path)), path)
    if re.match(r"\[\s*'|\{\s*['\d]", text):
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            return _names(ast.literal_eval(text), path)  # A list or a dict, as Python prints it.
        return _names(None, path)
    return _lines(text, path)


def _joined(text: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]


def _lines(text: str, path: Path) -> list[str]:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) == 1:
        return _joined(lines[0])
    matches = [_NUMBERED_LINE.fullmatch(line) for line in lines]
    numbered = [(match[1], match[2].strip('"')) for match in matches if match]
    # Only the first line may be a heading, and names such as `10,000 yen` are not numbered from 0.
    if all(matches[1:]) and any(number == "0" for number, _ in numbered):
        return _by_output(numbered, path)
    return lines


def _names(content: Any, path: Path) -> list[str]:
    if isinstance(content, dict):
        content = next((content[key] for key in KEYS if isinstance(content.get(key), dict | list)), content)
    if isinstance(content, list) and content and all(isinstance(name, Name) for name in content):
        return [str(name).strip() for name in content]
    pairs = _pairs(content)
    if pairs and all(isinstance(value, Name) for _, value in pairs):
        texts = [(str(key).strip(), str(value).strip()) for key, value in pairs]
        values_are_outputs = all(isinstance(value, int) and isinstance(key, str) for key, value in pairs)
        if not values_are_outputs and all(key.isdecimal() for key, _ in texts):
            return _by_output(texts, path)
        if all(value.isdecimal() for _, value in texts):
            return _by_output([(value, key) for key, value in texts], path)
    raise InputError(
        f'{path} does not list classes. Write ["cat", "dog"] in the order of the outputs, '
        'or {"0": "cat", "1": "dog"}, or {"cat": 0, "dog": 1}.'
    )


def _pairs(content: Any) -> list[tuple[Any, Any]]:
    if isinstance(content, dict):
        # Keras gives each of ImageNet's outputs its folder's name, then a word.
        return [(key, value[0] if isinstance(value, list) and value else value) for key, value in content.items()]
    if isinstance(content, list) and all(isinstance(item, dict) for item in content):
        return [(str(item.get("id")), item.get("name")) for item in content]
    return []


def _by_output(pairs: list[tuple[str, str]], path: Path) -> list[str]:
    numbered = sorted((int(number), name) for number, name in pairs)
    numbers = [number for number, _ in numbered]
    if numbers != list(range(len(numbers))):
        raise InputError(
            f"{path} numbers its classes {listing(numbers, 6)}, but outputs run from 0 to {len(numbers) - 1}, once "
            "each. List the names in the order of the outputs. To name folders or labels, use data.rename."
        )
    return [name for _, name in numbered]
