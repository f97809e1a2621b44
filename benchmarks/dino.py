"""A pretrained ViT as a user would bring it: a file with a function that builds the model."""

from transformers import Dinov2ForImageClassification


def build(classes=10):
    return Dinov2ForImageClassification.from_pretrained("facebook/dinov2-small", num_labels=classes)


def four_classes():
    return build(4)
