"""Choosing the device and its precision."""

import re

import torch

from flint_cli.errors import InputError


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
    if device.type == "cpu":
        # Sharp softmaxes leave denormal numbers, which a CPU handles many times slower.
        torch.set_flush_denormal(True)
    return device


def training_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The recipe's precision; for `auto`, the fastest that the hardware has natively."""
    if precision != "auto":
        return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    # Emulated bf16 is slower than fp32.
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
