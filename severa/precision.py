"""Which device a model runs on, and which floats it computes in. torch is imported only when one is asked for."""

from __future__ import annotations

from typing import Any


def default_device() -> Any:
    """The accelerator, if there is one, and otherwise the CPU."""
    import torch

    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def fastest_type(device: Any) -> Any:
    """torch's bf16 where the device has instructions for it, and otherwise fp32, which is then faster."""
    import torch

    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        has_bf16 = capabilities.get("avx512_bf16") or capabilities.get("amx_tile")
    else:
        has_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if has_bf16 else torch.float32
