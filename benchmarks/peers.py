"""flint beside other packages, on the same Waterbirds classifier and photos, and beside its own controls.

python -m venv peers && peers/bin/pip install -r benchmarks/peers-requirements.txt
python benchmarks/peers.py DATA --python peers/bin/python
"""

import argparse
import copy
import json
import subprocess
from pathlib import Path

import torch
from common import OUTPUT, kept, measured, print_heading, print_row
from photos import waterbirds, waterbirds_truth
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import flint_cli
from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.data.samples import sample_indices
from flint_cli.features.evaluate.deletion import HIDDEN_SHARE, class_evidence
from flint_cli.features.evaluate.metrics import overlap
from flint_cli.features.fit.sample import stratified_order
from flint_cli.interpreter.regions import enlarge, hide, highest
from flint_cli.interpreter.relevance import local_relevance
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.results import stored_predictions
from flint_cli.support.devices import tune_process

FOLDER = OUTPUT / "peers"
TRAINING_PHOTOS = 2000
TEST_PHOTOS = 600
SALIENT_PHOTOS = 120
PEERS = {
    "autoencoder": "`overcomplete`, top-k autoencoder",
    "nmf": "`overcomplete`, NMF",
    "craft": "`craft-xai`",
    "crp": "`zennit-crp`",
    "semanticlens": "`semanticlens`",
    "grad-cam": "`grad-cam`, Grad-CAM",
    "layer-cam": "`grad-cam`, LayerCAM",
}


def fit(classifier, name, *settings):
    """A run with next to nothing done after its fit, and what that cost."""
    settings = [f"train.sample={TRAINING_PHOTOS}", "data.test_limit=2", "thumbnails=false", *settings]
    flags = [word for setting in settings for word in ("--set", setting)]
    cost = kept(FOLDER / f"{name}.json", lambda: measured("posthoc", *classifier.flags, *flags, "--out", FOLDER / name))
    return flint_cli.open_run(FOLDER / name, device="cpu"), cost


class Judge:
    """The test photos, f's answers, and the true backgrounds."""

    def __init__(self, run, data):
        self.run = run
        self.predictor = run.model.predictor
        self.colour = run.manifest.data.appearance.fill
        train = open_images(run, DataChoice(), "train")
        self.train = train.subset(stratified_order(train.samples.labels, 0)[:TRAINING_PHOTOS])
        test = open_images(run, DataChoice(data / "waterbirds/images/test"), "test")
        chosen = torch.from_numpy(sample_indices(len(test), TEST_PHOTOS, 0))
        self.test = test.subset(chosen[torch.randperm(len(chosen), generator=torch.Generator().manual_seed(0))].numpy())
        outputs = [self.predictor(pixels) for _, pixels in self.test.batches("")]
        self.predicted = torch.cat([logits.argmax(1) for logits, _ in outputs])
        self.taps = [torch.cat(tap) for tap in zip(*(taps for _, taps in outputs), strict=True)]
        self.pixels = self.test.pixels(torch.arange(SALIENT_PHOTOS))
        truth = {Path(name).name: row for name, row in waterbirds_truth(data).items()}
        self.on_water = torch.tensor([truth[Path(name).name]["background"] == "water" for name in names(self.test)])
        predictions = stored_predictions(run, train.fingerprint)
        answers = dict(
            zip(map(train.samples.name, predictions.indices.tolist()), predictions.predicted.tolist(), strict=True)
        )
        self.train_predicted = [answers[name] for name in names(self.train)]

    def fidelity(self, values, head, bias=0):
        return float(((values @ head + bias).argmax(1) == self.predicted).float().mean())

    def background(self, values):
        """How well the best of some concepts (M, K) tells land from water, in the class where it does worse."""
        labels = self.test.labels
        aucs = torch.tensor(
            [[roc_auc_score(self.on_water[labels == c], v[labels == c]) for c in (0, 1)] for v in values.T]
        )
        return float(torch.maximum(aucs.amin(1), (1 - aucs).amin(1)).max())

    def hiding(self, saliency):
        """Deletion and insertion of the pixels that `saliency` (m, h, w) ranks highest."""
        mask = highest(enlarge(saliency[:SALIENT_PHOTOS].float(), self.pixels.shape[2:]), HIDDEN_SHARE)
        cells = []
        for hidden in (mask, ~mask):
            logits = torch.cat(
                [self.predictor.logits(part) for part in hide(self.pixels, hidden, self.colour).split(8)]
            )
            left = logits.softmax(1)[range(SALIENT_PHOTOS), self.predicted[:SALIENT_PHOTOS]]
            cells.append(f"{left.mean():.2f} ± {left.std() / len(left) ** 0.5:.2f}")
        return cells

    def brevity(self, maps, head):
        """Conciseness and overlap as flint defines them, with each concept's weight counted from its lowest."""
        pushes = maps.mean((1, 2)) * (head - head.amin(1, keepdim=True)).T[self.predicted]
        relevance = local_relevance(pushes)
        grams = []
        for c in self.predicted.unique():
            own = maps[self.predicted == c][..., relevance[self.predicted == c].mean(0) > 0.2].flatten(0, 2)
            grams.append(own.T @ own)
        return f"{(relevance.abs() > 0.2).sum(1).float().mean():.1f}", f"{overlap(grams) or 0:.2f}"

    def evidence(self, maps, head):
        """A concept counts by how far it favours the class over the other."""
        return class_evidence(maps, head - head.mean(1, keepdim=True), self.predicted)


def names(images):
    return [images.samples.name(index) for index in range(len(images))]


def flint_row(judge, run, cost):
    found = run.model.attributes(judge.taps)
    saliency = class_evidence(found.maps, run.model.head, judge.predicted)
    fidelity = judge.fidelity(found.values, run.model.head, run.model.bias)
    figures = (f"{fidelity:.1%}", f"{judge.background(found.values):.2f}", *judge.hiding(saliency))
    return *cost_cells(cost), run.attribute_count, *figures, *judge.brevity(found.maps, run.model.head)


def peer_row(judge, found):
    if "maps" not in found:
        return (
            f"{found['seconds_per_map']:.2f} s a map",
            cost_cells(found)[1],
            "",
            "",
            "",
            *judge.hiding(found["saliency"]),
        )
    values = found["maps"].mean((1, 2))
    layer = judge.predictor.net.fc
    scale = found["train"].std()
    fitted = LogisticRegression(C=10, max_iter=2000).fit(
        found["train"] / scale, judge.train_predicted[: len(found["train"])]
    )
    weights, bias = (torch.tensor(part).float() for part in (fitted.coef_[0] / float(scale), fitted.intercept_[0]))
    sides = torch.tensor([-0.5, 0.5])
    # The better of f's own last layer and a head fitted to f's answers.
    heads = [(found["dictionary"] @ layer.weight.T, layer.bias), (weights[:, None] * sides, bias * sides)]
    head, bias = max(heads, key=lambda pair: judge.fidelity(values, *pair))
    background = judge.background(values[:, found["searched"]] if "searched" in found else values)
    saliency = found["saliency"] if "saliency" in found else judge.evidence(found["maps"], head)
    figures = (f"{judge.fidelity(values, head, bias):.1%}", f"{background:.2f}")
    return *cost_cells(found), values.shape[1], *figures, *judge.hiding(saliency), *judge.brevity(found["maps"], head)


def cost_cells(cost):
    return f"{cost['seconds']:.0f} s", f"{cost['megabytes']:,.0f} MB"


def randomised(judge):
    """The rank correlation of the maps with those of a copy of f whose weights are drawn afresh, from the top down."""
    model = judge.run.model
    classes = judge.predicted[:SALIENT_PHOTOS]
    before = class_evidence(model.attributes(judge.taps).maps[:SALIENT_PHOTOS], model.head, classes)
    broken = copy.deepcopy(model)
    torch.manual_seed(0)
    print_heading("Weights randomised down to", "Rank correlation of the maps")
    for name in ("layer4", "layer3", "layer2"):
        for module in broken.predictor.net.get_submodule(name).modules():
            if isinstance(module, torch.nn.Conv2d):
                module.weight.copy_(torch.randn_like(module.weight) * module.weight.std())
        maps = torch.cat([broken.attributes_of(part).maps for part in judge.pixels.split(8)])
        pairs = zip(before.flatten(1), class_evidence(maps, model.head, classes).flatten(1), strict=True)
        print_row(name, f"{torch.tensor([spearmanr(a, b).statistic for a, b in pairs]).nanmean():.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder that holds waterbirds/")
    parser.add_argument("--python", required=True, help="the peers' interpreter")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    options = parser.parse_args()
    tune_process()
    torch.set_grad_enabled(False)
    classifier = waterbirds(options.data, 0)
    run, cost = fit(classifier, "flint")
    judge = Judge(run, options.data)
    job = {"model": classifier.model, "weights": str(classifier.weights), "namer": DEFAULT_NAMER}
    job |= {"train": names(judge.train), "test": names(judge.test), "salient": SALIENT_PHOTOS}
    (FOLDER / "job.json").write_text(json.dumps(job | {"concepts": run.attribute_count}))
    measures = ("Fidelity", "Background", "Deletion", "Insertion", "Conciseness", "Overlap")
    print_heading("Method", "Time", "Memory", "Concepts", *measures)
    print_row("flint", *flint_row(judge, run, cost))
    print_row("flint with `maps`", *flint_row(judge, *fit(classifier, "maps", "interpreter.kind=maps")))
    for name in options.peers:
        path = FOLDER / f"{name}.pt"
        command = [options.python, Path(__file__).with_name("peer_methods.py"), name, FOLDER / "job.json", path]
        if not path.exists() and subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
            print_row(PEERS[name], "failed", *[""] * 6)
        else:
            print_row(PEERS[name], *peer_row(judge, torch.load(path)))
    energy = run.model.attributes.energy(judge.taps)[..., 0]
    print_row("Control: the tap's energy", *[""] * 5, *judge.hiding(energy))
    print_row(
        "Control: a random map", *[""] * 5, *judge.hiding(torch.rand(energy.shape, generator=torch.manual_seed(0)))
    )
    randomised(judge)


if __name__ == "__main__":
    main()
