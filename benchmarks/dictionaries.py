"""flint's attributes beside NMF and a top-k autoencoder of the same size. It can be stopped and run again."""

import argparse
import csv
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from common import OUTPUT, kept, print_heading, print_row, trained
from overcomplete.optimization import NMF
from overcomplete.sae import TopKSAE, train_sae
from real_sets import classifier
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import roc_auc_score

import flint_cli
from flint_cli.features.evaluate.faithfulness import score_changes, summarise
from flint_cli.features.fit.head import fit_head
from flint_cli.features.fit.post_hoc import stratified_order
from flint_cli.interpreter.regions import resize_grid
from flint_cli.interpreter.relevance import contributions, local_relevance
from flint_cli.run.images import DataChoice, open_images

FOLDER = OUTPUT / "dictionaries"
SIDE = 128
PEER_CELLS = 12_000
REMOVED_IMAGES = 64
THRESHOLD = 0.2
CASES = ("waterbirds", "imagenette", "lesions", "waterbirds-vit", "imagenette-vit", "voc-vit")


def classifier_flags(case, data):
    """A fine-tuned or pretrained ResNet-18, or the linear probe that flint fits to a backbone."""
    name = case.removesuffix("-vit")
    folder = data / {"imagenette": "imagenette", "voc": "voc/labels.csv"}.get(name, f"{name}/images")
    if case.endswith("-vit"):
        sizes = ("--set", "data.size=126", "--set", "data.limit=1000")
        return "--model", "hf:facebook/dinov2-small", "--data", folder, *sizes
    if case == "imagenette":
        return "--recipe", "imagenette", "--data", folder, "--set", f"data.size={SIDE}"
    return classifier(data, f"{case}-small").flags


def fitted(case, seed, options):
    folder = FOLDER / case / str(seed)
    settings = [f"seed={seed}", f"train.sample={options.train}", "data.search=false", "thumbnails=false"]
    # Later seeds are only compared with the first, on its test images.
    settings.append(f"data.test_limit={2 if seed else options.test}")
    trained(folder, "posthoc", *classifier_flags(case, options.data), settings=settings)
    return flint_cli.open_run(folder, device="cpu")


def outputs(run, images):
    """f's logits (N, C), and each tap (N, h, w, channels)."""
    found = [run.model.predictor(pixels) for _, pixels in images.batches("")]
    taps = zip(*(taps for _, taps in found), strict=True)
    return torch.cat([logits for logits, _ in found]), [torch.cat(tap) for tap in taps]


def nmf(cells, size):
    """It needs features that are not negative, which a transformer's are only after a ReLU."""
    model = NMF(size)
    model.fit(cells.relu())
    return lambda x: model.encode(x.relu())


def autoencoder(cells, size):
    """The package has no default size, loss or optimiser. These are its tutorial's, at flint's size."""
    model = TopKSAE(cells.shape[1], size)
    batches = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(cells), 512, shuffle=True)

    def error(x, rebuilt, *_):
        return (x - rebuilt).square().mean()

    train_sae(model, batches, error, torch.optim.Adam(model.parameters(), 1e-3), monitoring=0)
    return lambda x: model.eval().encode(x)[1].detach()


@torch.enable_grad()
def peer_maps(method, size, seed, train, *others):
    """A dictionary of the last tap `train` (N, h, w, channels), as maps (N, h, w, size) of each of the `others`."""
    torch.manual_seed(seed)
    cells = train.flatten(0, 2)
    encode = method(cells[torch.randperm(len(cells))[:PEER_CELLS]], size)
    return [encode(tap.flatten(0, 2)).view(*tap.shape[:3], size) for tap in others]


def seed_agreement(first, second):
    """The mean correlation of maps (N, h, w, J) matched one to one. A map that is left over counts as 0."""
    size = first.shape[3]
    correlation = torch.cat([first, second], 3).flatten(0, 2).T.corrcoef().nan_to_num(0)[:size, size:].numpy()
    return float(correlation[linear_sum_assignment(correlation, maximize=True)].sum() / max(correlation.shape))


def known_things(case, data, images, classes):
    """By name: which images (N,) have a thing, and the groups (N,) within which it must be told. For scoring alone."""
    name = case.removesuffix("-vit")
    if name == "voc":
        has = images.targets[:, classes.index("person")] > 0
        return {"people": (has, (images.targets > 0).sum(1) > has.int())}
    if name == "imagenette":
        return {}
    with (data / name / "truth.csv").open(newline="") as file:
        truth = {Path(row.get("file") or row["path"]).name: row for row in csv.DictReader(file)}
    rows = [truth[Path(images.samples.name(index)).name] for index in range(len(images))]
    tests = {"water": ("background", "water"), "land": ("background", "land")}
    if name == "lesions":
        tests = {"rulers": ("ruler", "1"), "dark corners": ("dark_corner", "1")}
    return {
        thing: (torch.tensor([row[column] == value for row in rows]), images.labels)
        for thing, (column, value) in tests.items()
    }


def best_auc(values, has, groups):
    """Of the attribute among `values` (N, J) that best tells a thing, in the group where it does worst."""
    parts = [groups == group for group in groups.unique() if len(has[groups == group].unique()) == 2]
    return max(min(roc_auc_score(has[part], column[part]) for part in parts) for column in values.T)


def judged(run, test, logits, seeds, head, bias, things):
    """The figures of a dictionary. `seeds` has each seed's maps (N, h, w, J) of the `test` images."""
    maps = resize_grid(seeds[0], run.model.attributes.grid)
    values = maps.mean((1, 2))
    scores = values @ head + bias
    answers = run.task.foremost(logits)
    agree = F.pad(run.task.says(scores), (0, 1)).gather(1, answers[:, None])[:, 0]
    relevance = local_relevance(contributions(values, head, scores.argmax(1)))
    fill = run.manifest.data.appearance.fill
    changes = [
        score_changes(run.model.predictor, test.pixels(rows), logits[rows], maps[rows], head, rows, fill, THRESHOLD)
        for rows in torch.randperm(len(test), generator=torch.manual_seed(0))[:REMOVED_IMAGES].split(16)
    ]
    return summarise(torch.cat(changes)) | {
        "size": len(head),
        "fidelity": float((agree | (run.task.foremost(scores) == answers)).float().mean()),
        "conciseness": float((relevance.abs() > THRESHOLD).sum(1).float().mean()),
        "seeds": [seed_agreement(*pair) for pair in combinations(seeds, 2)],
        "things": {thing: best_auc(values, *truth) for thing, truth in things.items()},
    }


def measure(case, options):
    # Another seed would fit another probe, which is another classifier.
    seeds = 1 if case.endswith("-vit") else options.seeds
    runs = [fitted(case, seed, options) for seed in range(seeds)]
    run = runs[0]
    test = open_images(run, DataChoice(), "test")
    logits, taps = outputs(run, test)
    things = known_things(case, options.data, test, run.classes)
    maps = [one.model.attributes(taps).maps for one in runs]
    found = {"flint": judged(run, test, logits, maps, run.model.head, run.model.bias, things)}
    train = open_images(run, DataChoice(), "train")
    targets, (*_, last) = outputs(run, train.subset(stratified_order(train.samples.labels, 0)[: options.train]))
    targets = targets - targets.mean(1, keepdim=True) * run.task.has_one_answer
    for name, method in (("NMF", nmf), ("Autoencoder", autoencoder)):
        codes, first = peer_maps(method, run.attribute_count, 0, last, last, taps[-1])
        later = [peer_maps(method, run.attribute_count, seed, last, taps[-1])[0] for seed in range(1, seeds)]
        head, bias = fit_head(codes.mean((1, 2)), targets, run.task)
        found[name] = judged(run, test, logits, [first, *later], head, bias, things)
    return found


def cells(row):
    low, high = row["removal_interval"]
    return (
        row["size"],
        f"{row['fidelity']:.1%}",
        f"{row['removal_agreement']:.2f} ({low:.2f} to {high:.2f})",
        f"{row['removal_control']:.2f}",
        f"{row['conciseness']:.1f}",
        f"{np.mean(row['seeds']):.2f}" if row["seeds"] else "",
        ", ".join(f"{thing} {auc:.2f}" for thing, auc in row["things"].items()),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with a subfolder for each set")
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    parser.add_argument("--train", type=int, default=1000, help="training images that each method is fitted to")
    parser.add_argument("--test", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    print_heading("Classifier", "Method", "Size", "Fidelity", "Removal", "Control", "Conciseness", "Seeds", "Best AUC")
    for case in options.cases:
        for name, row in kept(FOLDER / f"{case}.json", lambda case=case: measure(case, options)).items():
            print_row(case, name, *cells(row))


if __name__ == "__main__":
    main()
