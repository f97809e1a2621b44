"""Another object that a class may be told by, as a bicycle by its rider. It needs boxes with their classes."""

from torch import Tensor

from flint_cli.cues.background import removal_rows, with_removal
from flint_cli.cues.bench import MOST_USES, Bench
from flint_cli.cues.cue import Cue, Identity, Kind, Measurer
from flint_cli.experiment import FEWEST_IMAGES, Design, Measurement, TrialImages, in_turn, pasted
from flint_cli.experiment.judge import BACKGROUND
from flint_cli.output.plain_words import quoted
from flint_cli.run.run import Run
from flint_cli.support.files import Json

MOST_PAIRS = 12
# In standard errors.
LEAST_LEAD = 3.0


class Companion(Cue):
    region: str = "object"
    kind: Kind = "context"
    other_index: int
    other: str

    limits = BACKGROUND

    def identity(self) -> Identity:
        return Identity(class_name=self.class_name, kind="context", other=self.other)

    def design(self, bench: Bench) -> Design:
        """The other object comes from images that lack the class. The control is that area of an image of neither."""
        objects = bench.subject.objects
        assert objects
        lacks = bench.images.about(self.class_index).classes != self.class_index
        has = objects.present[:, self.other_index]
        donors, stand_ins = bench.images.as_donors(lacks & has), bench.images.as_donors(lacks & ~has)
        hosts = bench.hosts(self.class_index, ~has)[: MOST_USES * len(donors)]

        def images(trials: Tensor) -> TrialImages:
            rows = in_turn(trials, hosts, donors, stand_ins)
            host, donor, neither = map(bench.images.pixels, rows)
            return pasted(host, donor, objects.masks(rows[1], self.other_index), neither)

        return Design(hosts, images, donors)

    def followed_up(self, bench: Bench, found: Measurement, measure: Measurer) -> Measurement:
        """The other object is covered in images of the class, and for the control as much is covered elsewhere."""
        objects = bench.subject.objects
        assert objects
        hosts, lacking = removal_rows(bench, objects, self.class_index, self.other_index)

        def images(trials: Tensor) -> TrialImages:
            host, plain = map(bench.images.pixels, in_turn(trials, hosts, lacking))
            own = objects.masks(hosts[trials], self.class_index)
            cue = objects.masks(hosts[trials], self.other_index) & ~own
            elsewhere = cue.roll((cue.shape[2] // 2, cue.shape[3] // 2), (2, 3)) & ~own & ~cue
            return pasted(host, plain, elsewhere, plain, cue)

        return with_removal(bench, found, Design(hosts, images), measure)

    def words(self, run: Run) -> str:
        return f"another object ({quoted(self.other)})"

    def edit_words(self) -> tuple[str, str]:
        return f"With {quoted(self.other)} pasted in", "with the same area from an image of neither"

    def own_keys(self) -> Json:
        return {"other": self.other}


def find_companions(bench: Bench) -> list[Companion]:
    """The most suspect first: without the class, its score is higher beside the other."""
    predictions = bench.images.predictions
    objects = bench.subject.objects
    if objects is None or not predictions.has_several:
        return []
    lacks = (predictions.truth == 0).double()
    has = objects.present.double()
    scores = predictions.chances.double().logit(1e-6)
    mean = (scores * lacks).sum(0) / lacks.sum(0)
    deviations = (scores - mean) * lacks
    spread = (deviations.square().sum(0) / lacks.sum(0)).sqrt()
    counts = lacks.T @ has
    rest = lacks.sum(0)[:, None] - counts
    lead = (deviations.T @ has) * (1 / counts + 1 / rest) / spread[:, None]
    is_suspect = (counts.minimum(rest) >= FEWEST_IMAGES) & (lead > LEAST_LEAD * (1 / counts + 1 / rest).sqrt())
    # What counts is how near the other object brings the class to being the answer.
    nearness = (predictions.chances.double() * lacks).T @ has / counts * lead
    pairs = is_suspect.nonzero()[nearness[is_suspect].argsort(descending=True, stable=True)]
    names = bench.run.classes
    return [
        Companion(class_index=c, class_name=names[c], other_index=other, other=names[other])
        for c, other in pairs[:MOST_PAIRS].tolist()
    ]
