"""Dividing work that trains nothing among torchrun's processes. Each gets every result, in one process's order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar, cast

import torch.distributed as dist
from torch import Tensor

from flint_cli.support.distributed import rank, world_size
from flint_cli.support.errors import InputError, WorkError
from flint_cli.support.progress import track

T = TypeVar("T")
R = TypeVar("R")

_is_together = ContextVar("is_together", default=False)


@contextmanager
def together(is_together: bool = True) -> Iterator[None]:
    """A promise that every process makes the same calls in here. Without it, each does all of its work alone."""
    token = _is_together.set(is_together)
    try:
        yield
    finally:
        _is_together.reset(token)


def is_sharing() -> bool:
    return _is_together.get() and world_size() > 1


def shared(work: Callable[[T], R], items: Sequence[T], description: str | None = None) -> Iterable[R]:
    """`work(item)` for each item. Tensors in a result must be on the CPU, or `portable`."""
    results = gathered(map(work, own(items)), len(items))
    return track(results, description, len(items)) if description else results


def on_rank_zero(work: Callable[[], R]) -> R:
    """The first process's `work()`, for which the others wait."""
    (result,) = shared(lambda _: work(), [None])
    return result


def own(items: Sequence[T]) -> Sequence[T]:
    """This process's share."""
    return items[rank() :: world_size()] if is_sharing() else items


def gathered(results: Iterable[R], total: int) -> Iterator[R]:
    """The results for all `total` items, from this process's lazy `results` for its `own`."""
    if not is_sharing():
        yield from results
        return
    pending = iter(results)
    for start in range(0, total, world_size()):
        outcomes: list[object] = [None] * world_size()
        dist.all_gather_object(outcomes, _next_outcome(pending))
        for outcome in outcomes[: total - start]:
            if isinstance(outcome, InputError | WorkError):
                raise outcome
            yield cast(R, outcome)


def portable(tensor: Tensor) -> Tensor:
    """`tensor`, of any shape, where another process can take it. Alone, it stays on its device."""
    return tensor.cpu() if world_size() > 1 else tensor


def _next_outcome(results: Iterator[R]) -> object:
    """An error travels as a result does, so that every process stops with the same message."""
    with together(False):
        try:
            return next(results, None)
        except (InputError, WorkError) as error:
            return error
