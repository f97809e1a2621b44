"""Training in several processes under torchrun. With one process, all of this does nothing."""

import gc
import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from flint_cli.support.errors import InputError

T = TypeVar("T")
# The others wait while the first process downloads a model, or repairs one.
PATIENCE = timedelta(hours=6)


def rank() -> int:
    return dist.get_rank() if dist.is_available() and dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


@contextmanager
def process_group(device: torch.device) -> Iterator[torch.device]:
    """Join the other processes, if torchrun started any and they are not joined yet, and yield this one's device."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "LOCAL_RANK" not in os.environ or world_size() > 1:
        yield device
        return
    if device.type == "mps":
        raise InputError("torch cannot work in several processes on mps. Drop torchrun, or pass --device cpu.")
    if device.type == "cuda":
        index = int(os.environ["LOCAL_RANK"])
        found = torch.cuda.device_count()
        if index >= found:
            raise InputError(
                f"Each process needs its own CUDA device, but torch finds {found}. Lower --nproc-per-node."
            )
        device = torch.device("cuda", index)
        torch.cuda.set_device(device)
        dist.init_process_group("nccl", device_id=device, timeout=PATIENCE)
    else:
        dist.init_process_group("gloo", timeout=PATIENCE)
    try:
        yield device
    finally:
        # The model's wrapper holds the group in a cycle. Were its threads to outlive Python, they would abort.
        gc.collect()
        dist.destroy_process_group()


def replicated(module: nn.Module) -> nn.Module:
    """`module`, with its gradients averaged over the processes. Each keeps its own buffers."""
    if world_size() == 1:
        return module
    # Older versions of torch call the option broadcast_buffers.
    known = inspect.signature(DistributedDataParallel).parameters
    option = "forward_sync_buffers" if "forward_sync_buffers" in known else "broadcast_buffers"
    # A static graph allows for auxiliary heads and switched-off terms, which never get a gradient.
    return DistributedDataParallel(module, static_graph=True, **{option: False})  # type: ignore[arg-type]


def match_first(module: nn.Module) -> None:
    """Give `module` the first process's buffers, such as batch norm's statistics."""
    for buffer in module.buffers() if world_size() > 1 else ():
        value = buffer.contiguous()
        dist.broadcast(value, 0)
        buffer.copy_(value)


def wait_for_all() -> None:
    if world_size() > 1:
        dist.barrier()


def global_mean(value: Tensor) -> Tensor:
    """The mean of `value` over the processes.

    Its gradient is the local one, unscaled: DistributedDataParallel averages the gradients afterwards,
    which makes them those of the global mean.
    """
    if world_size() == 1:
        return value
    total = value.detach().clone()
    dist.all_reduce(total)
    return total / world_size() + (value - value.detach())


def all_agree(choice: bool) -> bool:
    """Whether `choice` is true in every process."""
    choices = [choice] * world_size()
    if world_size() > 1:
        dist.all_gather_object(choices, choice)
    return all(choices)


def from_rank_zero(value: T) -> T:
    """The first process's `value`, in every process."""
    box = [value]
    if world_size() > 1:
        dist.broadcast_object_list(box)
    return box[0]
