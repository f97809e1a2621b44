"""The true class of an image file, where the run's data or the file's folder gives one."""

from functools import cached_property
from pathlib import Path

from flint_cli.data.sources import label_source, read_source
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError


class KnownLabels:
    def __init__(self, run: Run):
        self.run = run
        self.source = Path(run.manifest.data.source or "")

    def of(self, path: Path) -> str | None:
        path = path.absolute()
        by_folder = path.parent.name if path.parent.name in self.run.classes else None
        # Listing a large folder takes long, and its folders' names mostly say it all.
        if self.source.is_file() or (by_folder is None and self.source in path.resolve().parents):
            return self._listed.get(path.resolve(), by_folder)
        return by_folder

    @cached_property
    def _listed(self) -> dict[Path, str | None]:
        try:
            source = label_source(read_source(self.run.recipe.data), self.run.classes, self.run.recipe)
        except InputError:
            return {}
        return {
            Path(samples.name(index)).resolve(): self.run.class_name(int(samples.labels[index]))
            for samples in (source.train, source.test)
            if samples is not None and samples.are_files
            for index in range(len(samples))
        }
