"""Cues: things in an image that a classifier might use. Each kind is one file, and `cue.py` has what they share."""

# ruff: noqa: F401
from flint_cli.cues.augmentation import Augmentation
from flint_cli.cues.background import Background, SubjectSwap
from flint_cli.cues.background_swap import AllBackgrounds
from flint_cli.cues.bench import Bench
from flint_cli.cues.cue import AnyCue, Cue, Identity, Kind
from flint_cli.cues.filter import Filter
from flint_cli.cues.mark import MarkCue
from flint_cli.cues.proposal import Cues, find_cues
from flint_cli.cues.testing import CueTest, Reliance, located, try_edit
