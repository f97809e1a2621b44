"""Other methods, from their own packages, on the same frozen ResNet-18 and Imagenette photos as flint."""

import argparse
import time
from pathlib import Path

import torch
from captum.attr import LayerGradCam, Lime
from common import DEALT, OUTPUT, print_heading, print_row, trained
from overcomplete.optimization import NMF
from skimage.segmentation import slic
from sklearn.linear_model import LogisticRegression

import flint_cli
from flint_cli.data.samples import sample_indices
from flint_cli.engine.deletion import class_evidence, left_after_hiding
from flint_cli.engine.metrics import overlap
from flint_cli.interpreter.regions import enlarge
from flint_cli.interpreter.relevance import contributions, local_relevance, relevant_attributes
from flint_cli.run.images import DataChoice, open_images
from flint_cli.support.devices import tune_process

RUN = OUTPUT / "posthoc" / "resnet18"
NMF_ITERATIONS, LIME_SEGMENTS, LIME_SAMPLES = 60, 40, 200


@torch.no_grad()
def last_stage(run, images):
    """f's classes (N,) and the output of its last stage (N, h, w, channels)."""
    found = [run.model.predictor(pixels) for _, pixels in images.batches("")]
    return torch.cat([logits.argmax(1) for logits, _ in found]), torch.cat([taps[-1] for _, taps in found])


def concept_measures(run, head, bias, train_maps, maps, predicted):
    """Fidelity, parts per class and overlap of concept maps (N, h, w, J) under a linear head, as flint's are."""
    values = train_maps.mean((1, 2))
    chosen = (values @ head + bias).argmax(1)
    local = local_relevance(contributions(values, head, chosen))
    relevance = torch.stack([local[chosen == c].mean(0) for c in range(len(run.classes))])
    parts, chosen = relevant_attributes(relevance, run.threshold), (maps.mean((1, 2)) @ head + bias).argmax(1)
    cells = [maps[chosen == c][..., js].flatten(0, 2) for c, js in enumerate(parts) if len(js) > 1]
    parts_per_class = torch.tensor([float(len(js)) for js in parts]).quantile(0.5)
    return float((chosen == predicted).float().mean()), float(parts_per_class), overlap([c.T @ c for c in cells])


def concepts(run, train, test):
    """NMF of the last stage with as many concepts as flint has attributes, read by f's own head and by a fitted one."""
    started = time.perf_counter()
    train_predicted, features = last_stage(run, train)
    passing, started = time.perf_counter() - started, time.perf_counter()
    nmf = NMF(run.attribute_count)
    codes, dictionary = nmf.fit(features.flatten(0, 2), max_iter=NMF_ITERATIONS)
    fitting = time.perf_counter() - started
    predicted, held_out = last_stage(run, test)
    train_maps = codes.view(*features.shape[:3], -1)
    maps = nmf.encode(held_out.flatten(0, 2)).view(*held_out.shape[:3], -1)
    layer, outputs = run.model.predictor.net.fc, list(run.recipe.model.class_map.values())
    means = train_maps.mean((1, 2))
    fitted = LogisticRegression(C=10, fit_intercept=False, max_iter=2000).fit(means / means.std(), train_predicted)
    heads = {
        "f's own last layer": (dictionary @ layer.weight[outputs].T, layer.bias[outputs]),
        "a head fitted to f": (torch.tensor(fitted.coef_.T).float(), 0),
    }
    print_heading("Method", "Fidelity", "Parts", "Overlap", "Fitting")
    ours = run.metrics
    rows = {"flint": (ours["fidelity"], ours["parts_per_class"], ours["overlap"], ours["training_seconds"])}
    for name, head in heads.items():
        rows[f"NMF, {name}"] = (*concept_measures(run, *head, train_maps, maps, predicted), fitting)
    for name, (fidelity, parts, cosine, seconds) in rows.items():
        shown = "n/a" if cosine is None else f"{cosine:.2f}"
        print_row(name, f"{fidelity:.1%}", f"{parts:g}", shown, f"{seconds:.0f} s")
    print(f"\nBoth first need a pass of f over the training photos: {passing:.0f} s.")


@torch.no_grad()
def flint_map(run, pixels, classes):
    return enlarge(class_evidence(run.model(pixels).attributes.maps, run.model.head, classes), pixels.shape[2:])


def grad_cam(run, pixels, classes):
    predictor = run.model.predictor
    # With no ReLU, cells that speak against the class are still ranked. Only the last stage needs a gradient.
    hook = predictor.net.layer4.register_forward_hook(lambda _, __, output: output.requires_grad_())
    cam = LayerGradCam(predictor.logits, predictor.net.layer4).attribute(pixels, classes)
    hook.remove()
    return enlarge(cam[:, 0].detach(), pixels.shape[2:])


def lime(run, pixels, classes):
    """LIME over superpixels, hidden with the colour that deletion uses, on the log-odds of the class."""
    colour = torch.tensor(run.manifest.data.appearance.colour).view(1, 3, 1, 1).expand(1, *pixels.shape[1:])
    found = []
    for image, c in zip(pixels[:, None], classes.tolist(), strict=True):

        def log_odds(x, c=c):
            logits = run.model.predictor.logits(x)
            return logits[:, c] - logits[:, torch.arange(logits.shape[1]) != c].logsumexp(1)

        segments = torch.from_numpy(slic(image[0].permute(1, 2, 0).numpy(), LIME_SEGMENTS, start_label=0))
        settings = {"feature_mask": segments[None, None], "n_samples": LIME_SAMPLES, "perturbations_per_eval": 10}
        found.append(Lime(log_odds).attribute(image, colour, **settings)[:, :1])
    return torch.cat(found)


def saliency(run, images, methods):
    predictor, colour = run.model.predictor, run.manifest.data.appearance.colour
    left, seconds = {name: [] for name in methods}, dict.fromkeys(methods, 0.0)
    for _, pixels in images.batches(""):
        classes = predictor.logits(pixels).argmax(1)
        for name, method in methods.items():
            started = time.perf_counter()
            ranking = method(run, pixels, classes)
            seconds[name] += time.perf_counter() - started
            left[name].append(left_after_hiding(predictor, pixels, ranking, classes, colour))
    print_heading(f"Method, on {len(images)} photos", "Deletion ± standard error", "Time per photo")
    for name in methods:
        found = torch.cat(left[name])
        cost = f"{seconds[name] / len(images):.2g} s"
        print_row(name, f"{found.mean():.3f} ± {found.std() / len(found) ** 0.5:.3f}", cost)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds imagenette/")
    parser.add_argument("--images", type=int, default=200, help="test photos for deletion")
    parser.add_argument("--lime-images", type=int, default=50)
    options = parser.parse_args()
    trained(RUN, "posthoc", "--recipe", "imagenette", "--data", options.data / "imagenette", settings=[DEALT])
    tune_process()
    torch.manual_seed(0)
    run = flint_cli.open_run(RUN, device="cpu")
    train, test = (open_images(run, DataChoice(), split) for split in ("train", "test"))
    methods = {"flint": flint_map, "Grad-CAM": grad_cam}
    saliency(run, test.subset(sample_indices(len(test), options.images, 0)), methods)
    few = test.subset(sample_indices(len(test), options.lime_images, 0))
    saliency(run, few, methods | {"LIME": lime})
    concepts(run, train, test)


if __name__ == "__main__":
    main()
