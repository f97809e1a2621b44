"""Blur, a tint, low contrast or compression, which lies on the whole of an image."""

import torch
from torch import Tensor

from flint_cli.cues.augmentation import Augmentation, FilterSpread
from flint_cli.cues.bench import Bench
from flint_cli.cues.cue import Cue, Identity
from flint_cli.experiment import Design, ImageFilter, TrialImages, filtered, in_turn
from flint_cli.experiment.judge import FILTER
from flint_cli.output.plain_words import LOOK_WORDS
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages
from flint_cli.support.files import Json


class Filter(Cue):
    """The `change` that reproduces it. It was `seen` at these rows, which are a `share` of the class in training."""

    region: str = "image"
    change: ImageFilter
    seen: list[int] = []
    share: float | None = None

    limits = FILTER

    def identity(self) -> Identity:
        return Identity(class_name=self.class_name, kind="mark", look=self.change.name)

    def share_in(self, bench: Bench, scored: ScoredImages) -> float | None:
        return self.share if scored is bench.images.training else None

    def design(self, bench: Bench) -> Design:
        hosts = bench.hosts(self.class_index)
        seen = torch.tensor(self.seen or [0]).clamp_max(len(bench.images) - 1)

        def images(trials: Tensor) -> TrialImages:
            host, donor = map(bench.images.pixels, in_turn(trials, hosts, seen))
            return filtered(host, donor, self.change)

        return Design(hosts, images, steps=self.change.steps)

    def augmentation(self, bench: Bench, rows: Tensor) -> Augmentation:
        return FilterSpread(bench, self.change, self.class_index, self.share or 0)

    def words(self, run: Run) -> str:
        return LOOK_WORDS[self.change.name]

    def edit_words(self) -> tuple[str, str]:
        return f"Given {LOOK_WORDS[self.change.name]}", "under the control"

    def own_keys(self) -> Json:
        return {"look": self.change.name}
