"""A data set's own YAML file, in YOLO's form: its classes, its splits and its keypoints."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flint_cli.config.class_files import class_list
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import Json
from flint_cli.support.yaml_text import read_mapping

YAML_SUFFIXES = (".yaml", ".yml")
USUAL_NAMES = ("data", "dataset")
KINDS = ("train", "test", "val")


@dataclass(frozen=True)
class DatasetYaml:
    path: Path
    content: Json

    @classmethod
    def inside(cls, folder: Path) -> "DatasetYaml | None":
        files = [path for suffix in YAML_SUFFIXES for path in sorted(folder.glob(f"[!.]*{suffix}"))]
        found = [cls(path, read_mapping(path)) for path in files if path.stem in USUAL_NAMES]
        for path in [] if found else files:
            with suppress(InputError):  # It may be any other program's.
                found.append(cls(path, read_mapping(path)))
        found = [one for one in found if one.content.get("names") or one.content.get("kpt_shape")]
        if any(one.content != found[0].content for one in found):
            names = listing(one.path.name for one in found)
            raise InputError(f"{names} in {folder} all describe a data set. Name the right one data.yaml.")
        return found[0] if found else None

    @classmethod
    def near(cls, labels: Path) -> "DatasetYaml | None":
        """In a folder of labels, or as far above it as the root of root/labels/train/cat is."""
        labels = labels.absolute()
        return next(filter(None, map(cls.inside, [labels, *labels.parents[:3]])), None)

    @property
    def names(self) -> list[str]:
        return class_list(str(self.path)) or [] if self.content.get("names") else []

    @property
    def keypoint_values(self) -> int:
        """How many numbers follow each box."""
        try:
            return math.prod(map(int, self.content.get("kpt_shape") or [0]))
        except (TypeError, ValueError):
            raise InputError(f"{self.path}: kpt_shape must be two numbers, such as [17, 3].") from None

    def splits(self, root: Path) -> list[tuple[str, Path]]:
        """The folder or list of each. Roboflow writes ../train for the folder that lies beside the file."""
        given = {kind: str(self.content[kind]) for kind in KINDS if self.content.get(kind)}
        splits = {kind: root / text.replace("\\", "/").removeprefix("../") for kind, text in given.items()}
        # An export without a test split still names one, and a set without any names one folder twice.
        splits = {kind: path for kind, path in splits.items() if kind != "test" or path.exists()}
        if (lost := listing(path for path in splits.values() if not path.exists())) or "train" not in splits:
            advice = "Give each of train, val and test as one folder or list that exists."
            raise InputError(f"{self.path} names {lost or 'no train split'}. {advice}")
        return [(kind, path) for kind, path in splits.items() if kind == "train" or path != splits["train"]]
