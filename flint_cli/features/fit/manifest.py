"""What a new run records of its model, its data and the libraries that made it."""

import hashlib
import platform
from importlib.metadata import version

import torch
from torch import nn

import flint_cli
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.source import Classifier
from flint_cli.data.appearance import Appearance
from flint_cli.data.images import Preprocessing
from flint_cli.features.fit.earlier_run import EarlierClassifier
from flint_cli.features.fit.images import FitImages
from flint_cli.features.fit.job import Job
from flint_cli.run.manifest import DataRecord, Manifest, ModelRecord, transform_code


def manifest_of(job: Job, classifier: Classifier, predictor: Predictor, images: FitImages) -> Manifest:
    earlier = classifier.manifest.model if isinstance(classifier, EarlierClassifier) else None
    splits = {"train": images.train, "test": images.test}
    return Manifest(
        mode="posthoc" if job.posthoc else "joint",
        classes=images.classes,
        preprocessing=_plain(images.train.preprocessing),
        model=ModelRecord(
            name=classifier.name,
            stages=earlier.stages if earlier else job.recipe.model.stages,
            outputs=earlier.outputs if earlier else len(images.classes),
            channels_last=predictor.memory_format == torch.channels_last,
            scores=predictor.scores,
            starting_weights=weights_digest(predictor.net),
            notes=classifier.notes,
            code=classifier.code | transform_code(job.recipe.data.transform),
        ),
        taps=predictor.taps,
        data=DataRecord(
            source=job.recipe.data.path or job.recipe.data.dataset or "",
            fingerprints={name: split.fingerprint for name, split in splits.items()},
            images={name: len(split) for name, split in splits.items()},
            held_out=images.held_out,
            appearance=Appearance.measure(images.train),
            listed=images.listed,
        ),
        versions=versions(),
        found=job.found,
    )


def _plain(steps: Preprocessing) -> Preprocessing:
    """Without a transform's code, which the recipe names."""
    return Preprocessing(**{name: getattr(steps, name) for name in Preprocessing.__dataclass_fields__})


def versions() -> dict[str, str]:
    """Of what a run was made with."""
    libraries = {name: version(name) for name in ("torch", "torchvision", "numpy", "pillow")}
    return {"flint": flint_cli.__version__, "python": platform.python_version(), **libraries}


def weights_digest(net: nn.Module) -> str:
    digest = hashlib.sha256()
    for value in net.state_dict().values():
        digest.update(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()[:32]
