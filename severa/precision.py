"""Which floats a model computes in."""

from __future__ import annotations

from typing import Any


def fastest_type(device: Any) -> Any:
    """torch's bf16 or fp32. A processor without instructions for bf16 is slower at it than at fp32."""
    import torch

    if device.type == "cpu":
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    else:
        native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32
