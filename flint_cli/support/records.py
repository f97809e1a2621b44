"""Plain typed data that is also written to, and read back from, JSON."""

from pydantic import BaseModel, ConfigDict

from flint_cli.support.files import Json


def _json_key(field: str) -> str:
    return "class" if field == "class_name" else field


class Record(BaseModel):
    """The field `class_name` is `class` in JSON, a word that Python keeps for itself."""

    model_config = ConfigDict(frozen=True, alias_generator=_json_key, populate_by_name=True)

    def to_dict(self) -> Json:
        return self.model_dump(mode="json", by_alias=True)
