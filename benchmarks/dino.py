"""A pretrained ViT as a user would bring it: a file with a function that builds the model."""

from transformers import Dinov2ForImageClassification


def build():
    return Dinov2ForImageClassification.from_pretrained("facebook/dinov2-small", num_labels=10)
