"""A finished run, opened. Each part is read when it is first needed."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch
from torch import nn

from flint_cli.classifiers import sources
from flint_cli.classifiers.answers import are_same, check_repeatable, made_up_images, signature
from flint_cli.classifiers.checkpoints import State, load_strictly
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.source import Classifier, ModelRequest
from flint_cli.classifiers.taps import current_layer
from flint_cli.classifiers.tasks import TASKS
from flint_cli.config.model import Model
from flint_cli.config.paths import IN_MEMORY, anchored_at, convert_name, kind_of
from flint_cli.config.recipe_files import validate
from flint_cli.data.images import Preprocessing
from flint_cli.data.samples import Source
from flint_cli.data.tensors import Transform, Transformed
from flint_cli.interpreter.model import Flint
from flint_cli.run import format
from flint_cli.run.earlier_network import EarlierNetwork
from flint_cli.run.manifest import Manifest, setup_digest
from flint_cli.run.measures import TrainingMeasures
from flint_cli.run.names import Names, read_names, stored_suggestions
from flint_cli.run.predictions import Predictions
from flint_cli.run.scan import Examples, Scan
from flint_cli.run.tree import Tree
from flint_cli.support.errors import InputError, suggestion
from flint_cli.support.files import Json, digest
from flint_cli.support.randomness import keeping_random_state
from flint_cli.support.tensor_files import read_tensor, read_tensors
from flint_cli.support.text import attribute_label

NET_PREFIX = "predictor.net."


class Run:
    """`source` stands in for the code that the run names: `FILE.py:FUNCTION`, or a module to fill."""

    def __init__(self, path: Path, device: torch.device, source: str | nn.Module | None = None, trusted: bool = False):
        if not (path / format.MANIFEST).is_file():
            raise InputError(f"{path} is not a run folder: it has no {format.MANIFEST}. Check --run.")
        documents = format.read_documents(path)
        if documents.metrics is None:
            raise InputError(f"{path} is unfinished. Repeat its training command with --out {path} --resume.")
        if isinstance(source, str) and kind_of(source) != "file":
            raise InputError(f"--model {source}: here it takes FILE.py:FUNCTION, the code of the run's model.")
        self.path = path
        self.device = device
        self.source = source
        self.trusted = trusted
        with format.reading(self.path / format.MANIFEST):
            self.manifest = Manifest.model_validate(documents.manifest)
        with format.reading(self.path / format.METRICS):
            self.measures = TrainingMeasures.model_validate(documents.metrics)
        if list(self.measures.per_class) != self.manifest.classes:
            raise format.damaged(path / format.METRICS)
        self.recipe = validate(documents.recipe, f"The run is damaged: {path / format.RECIPE}")
        if not (self.recipe.interpreter.kind and self.recipe.interpreter.attributes):
            raise format.damaged(path / format.RECIPE)
        self.data_note = documents.data_note
        self.classes = self.manifest.classes
        self.task = TASKS[self.manifest.model.scores.task]
        self.answers = self.manifest.answers
        self.model_name = IN_MEMORY if source is not None else self.manifest.model.name
        if isinstance(source, str):
            self.model_name = convert_name(source, anchored_at(Path.cwd()))
        self.attribute_count = self.recipe.interpreter.attributes
        self.threshold = self.recipe.interpreter.threshold
        # The images of a run that this process fitted to a Dataset or DataLoader, which no path leads to.
        self.images_in_memory: Source | None = None
        # By the images' fingerprint, so that analyses in one process share a pass.
        self.cached_predictions: dict[str, Predictions] = {}
        # The split that each fingerprint is of. An old run learns its whole files' when it opens them.
        self.splits = {fingerprint: split for split, fingerprint in self.manifest.data.fingerprints.items()}
        # The folders of other inputs that have been opened with it, which its results may name.
        self.places: set[Path] = set()

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, {len(self.classes)} classes, {self.attribute_count} attributes)"

    @cached_property
    @keeping_random_state()
    def model(self) -> Flint:
        state = read_tensors(self.path / format.WEIGHTS)
        predictor = self.predictor(state)
        interpreter = {key: value for key, value in state.items() if not key.startswith(NET_PREFIX)}
        network = None
        if kind := self.manifest.earlier_network:
            network = EarlierNetwork(kind, predictor.taps, self.recipe.interpreter, len(self.classes))
            interpreter = network.adapted(interpreter)
        model = Flint(predictor, self.recipe.interpreter, self.preprocessing, len(self.classes), network)
        load_strictly(model, predictor.state_dict(prefix="predictor.") | interpreter, str(self.path / format.WEIGHTS))
        model.requires_grad_(False).eval().to(self.device)
        self._check_same_answers(predictor)
        return model

    def classifier(self, state: State | None = None) -> Classifier:
        """Built afresh by its source, with the run's weights. Pass their `state` if it has been read already."""
        state = state or read_tensors(self.path / format.WEIGHTS)
        record = self.manifest.model
        request = ModelRequest(
            Model(name=self.model_name, stages=record.stages),
            state={key.removeprefix(NET_PREFIX): value for key, value in state.items() if key.startswith(NET_PREFIX)},
            origin=str(self.path / format.WEIGHTS),
            trusted=self.trusted or self.source is not None,
            module=self.source if isinstance(self.source, nn.Module) else None,
            size=self.manifest.preprocessing.size,
            channels=self.manifest.preprocessing.channels,
            outputs=record.outputs,
            notes=record.notes,
        )
        return sources.load(request)

    def predictor(self, state: State | None = None) -> Predictor:
        """The same, frozen and tapped."""
        classifier = self.classifier(state)
        assert classifier.net is not None
        predictor = Predictor(classifier.net, self.manifest.preprocessing, self.manifest.model.channels_last)
        predictor.scores = self.manifest.model.scores
        predictor.taps = [replace(tap, name=current_layer(tap.name, classifier.renamed)) for tap in self.manifest.taps]
        predictor.freeze()
        return predictor

    @cached_property
    @keeping_random_state()
    def preprocessing(self) -> Preprocessing:
        stored = self.manifest.preprocessing
        name = self.recipe.data.transform
        return Transformed(**vars(stored), transform=Transform.load(name, self.trusted)) if name else stored

    @cached_property
    def code(self) -> dict[str, str]:
        """Digests of the user's code as it is now."""
        return self.manifest.model.current_code(self.model_name, self.recipe.data.transform)

    @cached_property
    def setup_digest(self) -> str:
        return setup_digest(self.path, self.code)

    @cached_property
    def weights_digest(self) -> str:
        return digest(self.path / format.WEIGHTS)

    @cached_property
    def counterweights(self) -> list[int]:
        """The attributes that vote for a class although they fire more on others."""
        return self.scan.counterweights(self.threshold)

    @cached_property
    def scan(self) -> Scan:
        """Relevance and MAS over the training images, as found when training ended."""
        with format.reading(self.path / format.SCAN):
            scan = Scan(**read_tensors(self.path / format.SCAN))
        if scan.relevance.shape != (len(self.classes), self.attribute_count):
            raise self._foreign(format.SCAN)
        if scan.head is None:
            is_own = int(scan.samples.sum()) == self.manifest.data.images["train"]
        else:
            is_own = torch.equal(scan.head, read_tensor(self.path / format.WEIGHTS, "head"))
        if not is_own:
            raise self._foreign(format.SCAN)
        return scan

    @cached_property
    def examples(self) -> Examples | None:
        if not self.recipe.thumbnails:
            return None
        with format.reading(self.path / format.EXAMPLES):
            examples = Examples(**read_tensors(self.path / format.EXAMPLES))
        if len(examples.counts) != self.attribute_count:
            raise self._foreign(format.EXAMPLES)
        return examples

    @cached_property
    def tree(self) -> Tree:
        tree = format.read_record(self.path / format.TREE, Tree)
        if not tree.fits(self.attribute_count, len(self.answers)):
            raise self._foreign(format.TREE)
        return tree

    @cached_property
    def metrics(self) -> Json:
        """`measures`, as metrics.json holds them."""
        return self.measures.to_dict()

    @cached_property
    def names(self) -> Names:
        return read_names(self.path / format.NAMES, self.attribute_count)

    @cached_property
    def suggestions(self) -> dict[int, str | None]:
        """Each attribute's suggested name, or None where it is unclear. Empty until names are suggested."""
        found = stored_suggestions(self.path)
        return {entry.attribute: entry.name for entry in found.suggestions} if found else {}

    @property
    def labels(self) -> list[str]:
        """Each attribute's `label`."""
        return [self.label(attribute) for attribute in range(self.attribute_count)]

    def label(self, attribute: int) -> str:
        """An attribute's number and name, as people are shown it. A suggestion stands in for a missing name."""
        name = self.names.get(attribute)
        if name is None and attribute in self.suggestions:
            suggested = self.suggestions[attribute]
            name = f"{suggested} (suggested)" if suggested else "(unclear)"
        label = attribute_label(attribute, name)
        return f"{label} (counterweight)" if attribute in self.counterweights else label

    def class_name(self, label: int) -> str | None:
        return self.classes[label] if label >= 0 else None

    def class_index(self, name: str, flag: str) -> int:
        if name not in self.classes:
            raise InputError(f"{flag} {name}: the run has no such class. {suggestion(name, self.classes)}")
        return self.classes.index(name)

    @property
    def is_repairable(self) -> bool:
        return self.task.has_one_answer and not self.model_name.lower().endswith(".onnx")

    def require_one_answer(self, work: str) -> None:
        """Refuse some `work`, such as `flint repair`, for a model that gives an image several classes."""
        if not self.task.has_one_answer:
            advice = "" if self.task.locates else " Treat one output as a classifier: fit with --set model.output=N."
            raise InputError(f"{work} needs one answer for an image, and this is a {self.task.name} model.{advice}")

    def check_attribute(self, attribute: int) -> None:
        if not 0 <= attribute < self.attribute_count:
            raise InputError(f"There is no attribute {attribute}. This run's are 0 to {self.attribute_count - 1}.")

    def _check_same_answers(self, predictor: Predictor) -> None:
        """Stop if the rebuilt classifier is not the one that the run is about."""
        stored = self.path / format.SIGNATURE
        if not stored.exists():
            check_repeatable(predictor, made_up_images(predictor, self.preprocessing))
        elif not are_same(read_tensor(stored, "logits"), signature(predictor, self.preprocessing)):
            raise InputError(
                f"The model no longer gives the answers that it gave when {self.path} was made, so its code, its "
                "library or the run's files have changed. Restore them, or make the run again with another --out."
            )

    def _foreign(self, name: str) -> InputError:
        return InputError(f"{self.path / name} is damaged, or belongs to another run. Restore it from a copy.")
