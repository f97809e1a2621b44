"""Line charts."""

import io
from typing import Any

from PIL import Image

LOSS_LABELS = {
    "prediction_loss": "predictor's cross-entropy",
    "fidelity_loss": "fidelity to output",
    "input_loss": "fidelity to input",
    "entropy_loss": "conciseness and diversity",
    "l1_loss": "mean attribute value",
    "head_loss": "size of the head's weights",
    "dictionary_loss": "local dictionary",
    "anchor_loss": "anchor",
    "start_distance_loss": "distance from the start",
}


def training_curves(history: dict[str, list[float]]) -> Image.Image:
    figure = _figure(11)
    left, right = figure.subplots(1, 2)
    epochs = range(1, len(history["loss"]) + 1)
    for key, label in (("fidelity", "interpreter agrees with predictor"), ("accuracy", "predictor is right")):
        if any(history[key]):
            left.plot(epochs, [100 * value for value in history[key]], marker=".", label=label)
    for key, label in LOSS_LABELS.items():
        if any(history.get(key, ())):
            right.plot(epochs, history[key], marker=".", label=label)
    left.set(title="On the training batches", xlabel="epoch", ylabel="% of images")
    right.set(title="Loss terms, before weighting", xlabel="epoch")
    for axes, place in ((left, {}), (right, {"loc": "center left", "bbox_to_anchor": (1, 0.5)})):
        if axes.lines:
            axes.legend(frameon=False, **place)
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    return _picture(figure)


def conciseness_curve(curve: dict[str, float]) -> Image.Image:
    figure = _figure(5.5)
    axes = figure.subplots()
    axes.plot([float(threshold) for threshold in curve], list(curve.values()), marker="o")
    axes.set(title="How many attributes an explanation needs", ylim=(0, None))
    axes.set(xlabel="relevance threshold (1/τ)", ylabel="attributes above it, per image")
    return _picture(figure)


def _figure(width: float) -> Any:
    from matplotlib.figure import Figure

    return Figure((width, 3.6), layout="constrained")


def _picture(figure: Any) -> Image.Image:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return Image.open(buffer).convert("RGB")
