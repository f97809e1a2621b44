"""A model gives each image a score for each class. A task says how scores become answers. Each file here is one."""

from flint_cli.classifiers.tasks.detection import Detection
from flint_cli.classifiers.tasks.multi_label import MultiLabel
from flint_cli.classifiers.tasks.segmentation import Segmentation
from flint_cli.classifiers.tasks.single_label import SingleLabel
from flint_cli.classifiers.tasks.task import Found, Layout, Task

SINGLE_LABEL = SingleLabel()
# In the order in which they are asked whether an output is theirs.
TASKS: dict[str, Task] = {task.name: task for task in (Detection(), Segmentation(), MultiLabel(), SINGLE_LABEL)}

__all__ = ["SINGLE_LABEL", "TASKS", "Found", "Layout", "Task"]
