"""What a cue is tested with: the classifier, a pool of images, and where things lie in them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from flint_cli.classifiers.quick_pass import quick_logits
from flint_cli.experiment import Design, Experiment, Gap, ImagePool, planned_sizes
from flint_cli.interpreter.regions import enlarge
from flint_cli.regions.marks import MarkFinder
from flint_cli.regions.masks import Subject
from flint_cli.regions.subject import find_subject
from flint_cli.run.run import Run
from flint_cli.support.statistics import groups_at

# Past this many hosts for each donor, trials say more of the donors than of their class.
MOST_USES = 4


@dataclass(eq=False)
class Bench:
    """Hosts are taken from the rows that are `eligible` (N,), or from all. `given` is the user's `--subject`."""

    run: Run
    images: ImagePool
    given: str | None = None
    download: bool = False
    eligible: Tensor | None = None

    @cached_property
    def subject(self) -> Subject:
        return find_subject(self.run, self.images, self.given, self.download)

    @cached_property
    def finder(self) -> MarkFinder:
        return MarkFinder(self.images, lambda: self.subject)

    @cached_property
    def classify(self) -> Callable[[Tensor], Tensor]:
        """It gives logits (n, C) for pixels (n, channels, H, W)."""
        if self.run.manifest.has_small_images:
            return self.run.model.predictor.logits
        return quick_logits(self.run.model.predictor, self.images.audited.images, self.run.recipe)

    @cached_property
    def gaps(self) -> dict[int, Gap]:
        return self.images.gaps(self.classify, self.run.task)

    def hosts(self, c: int, among: Tensor | bool = True) -> Tensor:
        """The rows (n,), of all or `among` (N,) them, that are neither of the class `c` nor taken for it."""
        known = self.images.about(c)
        is_other = (known.classes != c) & (known.predicted != c) & among
        return self.images.as_hosts(is_other if self.eligible is None else is_other & self.eligible)

    def cells_won(self, attributes: list[int], rows: Tensor) -> Tensor:
        """Masks (n, 1, H, W) of the cells that `attributes` win in the images at `rows` (n,)."""
        won = self.images.predictions.cells(attributes, rows) > 0
        return enlarge(won.float(), self.run.preprocessing.size) > 0.5

    def experiment(self, design: Design, fixed: int | None = None) -> Experiment:
        """It has stages, unless its number of trials is `fixed`."""
        sizes = planned_sizes(len(design), fixed)
        groups = groups_at(self.images.groups, design.hosts)
        answers = self.images.predictions[design.hosts].answers(len(self.run.classes))
        return Experiment(self.classify, design, sizes, self.images.batch_size, self.run.task, groups, answers)
