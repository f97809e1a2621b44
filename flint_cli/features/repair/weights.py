"""The repaired classifier's weights, as the user's own code takes them."""

from flint_cli.classifiers.checkpoints import State
from flint_cli.classifiers.predictor import Predictor
from flint_cli.run.format import HEAD, PRETRAINED
from flint_cli.run.run import Run
from flint_cli.support.tensor_files import write_tensors


def copy_predictor(run: Run) -> Predictor:
    """The run's classifier, built afresh, so that changing it leaves the run as it is."""
    return run.predictor().to(run.device)


def own_state(run: Run, predictor: Predictor) -> State:
    """The weights of `predictor` in the types of the run's model as its source builds it. flint works in float32."""
    net = run.classifier().net
    assert net is not None
    tuned = predictor.net.state_dict()
    return {key: tuned[key].to(own.dtype) for key, own in net.state_dict().items()}


def write_own_formats(run: Run) -> None:
    """The run's classifier in its library's own format, where it has one, and any head as `--head` reads it."""
    classifier = run.classifier()
    if classifier.save and classifier.net:
        classifier.save(classifier.net, run.path / PRETRAINED, run.manifest.preprocessing, run.classes)
    if head := run.model.predictor.head:
        write_tensors(run.path / HEAD, head.state_dict())
