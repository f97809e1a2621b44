"""The comments of a flat YAML mapping, so that a file which people edit can be written again without losing them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import yaml

from flint_cli.support.yaml_text import dump_yaml

Key = int | str


@dataclass
class Comments:
    """Whole lines at the `top`, `above` a key and at the `bottom`, and the end of the line `beside` a key."""

    top: list[str] = field(default_factory=list)
    above: dict[Key, list[str]] = field(default_factory=dict)
    beside: dict[Key, str] = field(default_factory=dict)
    bottom: list[str] = field(default_factory=list)

    def around(self, content: Mapping[Key, object]) -> str:
        """`content` as YAML with these comments. Those of a key that it lacks move to the bottom."""
        lines = list(self.top)
        for key, value in content.items():
            lines += self.above.get(key, [])
            lines.append(dump_yaml({key: value}).removesuffix("\n") + self.beside.get(key, ""))
        for key in self.above | self.beside:
            if key not in content:
                lines += [*self.above.get(key, []), self.beside.get(key, "").strip()]
        return "".join(f"{line}\n" for line in lines + self.bottom if line)


def find_comments(text: str) -> Comments:
    """`text` must be valid YAML. Whatever starts with # outside its scalars is a comment."""
    comments = Comments()
    key: Key | None = None
    waiting: list[str] = []
    end = 0
    starts_entry = False
    is_plain = False
    for token in yaml.scan(text, yaml.BaseLoader):
        starts_entry |= isinstance(token, yaml.KeyToken)
        if not isinstance(token, yaml.ScalarToken | yaml.StreamEndToken):
            continue
        assert token.start_mark is not None
        assert token.end_mark is not None
        gap = text[end : token.start_mark.index]
        same_line = re.match(r"([^#\n]*?)([ \t]+#.*)", gap)
        if same_line and key is not None:
            remark = same_line[2].rstrip()
            if not is_plain or same_line[1] not in ("", ":"):
                # The value may be written back without its quotes, and #2 must not then look like more of it.
                remark = re.sub(r"^(\s+#)(?=\d)", r"\1 ", remark)
            comments.beside[key] = comments.beside.get(key, "") + remark
            gap = gap[same_line.end() :]
        waiting += re.findall(r"#.*", gap)
        end = token.end_mark.index
        is_plain = isinstance(token, yaml.ScalarToken) and token.plain
        if key is None:
            comments.top += waiting
            waiting = []
        if starts_entry and isinstance(token, yaml.ScalarToken):
            key = int(token.value) if token.value.isdecimal() else token.value
            comments.above[key] = waiting
            waiting = []
            starts_entry = False
    comments.bottom = waiting
    return comments
