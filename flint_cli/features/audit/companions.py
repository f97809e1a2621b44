"""Which other objects a class may be told by, as a bicycle by its rider. They need boxes with their classes."""

from flint_cli.experiment import FEWEST_IMAGES
from flint_cli.features.audit.images import AuditImages
from flint_cli.features.audit.subject import Subject

MOST_PAIRS = 12
# In standard errors.
LEAST_LEAD = 3.0


def companions(images: AuditImages, subject: Subject) -> list[tuple[int, int]]:
    """Pairs of a class and another, most suspect first: without the class, its score is higher beside the other."""
    predictions = images.predictions
    if subject.objects is None or not predictions.has_several:
        return []
    lacks = (predictions.truth == 0).double()
    has = subject.objects.present.double()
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
    return [(c, other) for c, other in pairs[:MOST_PAIRS].tolist()]
