"""Where the subject is in each image, learnt from anything but the classifier."""

from flint_cli.features.audit.subject.masks import Subject, SubjectSource
from flint_cli.features.audit.subject.sources import find_subject, is_current

__all__ = ["Subject", "SubjectSource", "find_subject", "is_current"]
