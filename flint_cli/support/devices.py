"""Choosing the device and its precision, keeping within its memory, and standing in for what it lacks."""

import ctypes
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.support.errors import InputError
from flint_cli.support.progress import log

T = TypeVar("T")
OUT_OF_MEMORY = ("out of memory", "allocate memory", "not enough memory")


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"--device {name} is not auto, cpu, cuda, cuda:N or mps.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name}: torch finds {torch.cuda.device_count()} CUDA devices. Try --device cpu.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("--device mps is not available here. Try --device cpu.")
    return device


def tune_process() -> None:
    """Settings that speed up the CPU. They change the whole process, so the Python API leaves them alone."""
    # Sharp softmaxes leave denormal numbers, which a CPU handles many times slower.
    torch.set_flush_denormal(True)
    # By default glibc hands each freed tensor back to the system, only to fault it in again on the next step.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold = -1
        mmap_threshold = -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)


@contextmanager
def tuned_convolutions() -> Iterator[None]:
    """Let cuDNN time its algorithms, which pays when shapes repeat. The setting is the whole process's."""
    earlier = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = earlier


def training_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The recipe's precision; for `auto`, the fastest that the hardware has natively."""
    if precision != "auto":
        return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    # Emulated bf16 is slower than fp32.
    return torch.bfloat16 if device.type == "cpu" and _cpu_has_bf16() else torch.float32


@torch.no_grad()
def runs_in_bf16(compute: Callable[[torch.Tensor], torch.Tensor], pixels: torch.Tensor) -> bool:
    """Whether the device has bf16, and `compute`, which runs a user's model, takes `pixels` (N, C, H, W) in it."""
    if training_dtype("auto", pixels.device) != torch.bfloat16:
        return False
    try:
        with torch.autocast(pixels.device.type, torch.bfloat16):
            return bool(compute(pixels).isfinite().all())
    except (RuntimeError, TypeError):
        return False


def is_out_of_memory(error: BaseException) -> bool:
    """torch reports a failed allocation on the CPU or on MPS as a plain RuntimeError."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(words in str(error) for words in OUT_OF_MEMORY)


def halving(attempt: Callable[[int], T], images: int) -> tuple[T, int]:
    """`attempt(images)`, with half as many each time that memory runs out. Also returns the number that fitted."""
    while True:
        try:
            return attempt(images), images
        except (RuntimeError, MemoryError) as error:
            if images <= 1 or not is_out_of_memory(error):
                raise
        log.warning(f"Out of memory with {images} images at a time. Going on with {images // 2}.")
        images //= 2


def _cpu_has_bf16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """A context in which matrix products stay in fp32, for sums too long or too fine for half precision."""
    return torch.autocast(device.type, enabled=False) if torch.amp.is_autocast_available(device.type) else nullcontext()


def average_pool(planes: Tensor, size: tuple[int, int]) -> Tensor:
    """`F.adaptive_avg_pool2d` of `planes` (N, C, H, W) to (N, C, *size).

    Apple's MPS has it only for sizes that divide the input's, so there it is two matrix products.
    """
    if planes.device.type == "mps":
        return pool_by_products(planes, size)
    return F.adaptive_avg_pool2d(planes, size)


def pool_by_products(planes: Tensor, size: tuple[int, int]) -> Tensor:
    """`planes` (N, C, H, W) averaged to (N, C, *size), over the windows that torch's adaptive pooling uses."""
    # Pooling the identity gives each window's weights (length, count).
    rows, columns = map(F.adaptive_avg_pool1d, map(torch.eye, planes.shape[2:]), size)
    return rows.T.to(planes) @ planes @ columns.to(planes)
