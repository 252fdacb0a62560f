"""LoRA adapters: the tuned weights of a language model's call sites. No proof depends on them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

# The two files of an adapter, as peft names them.
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"


@dataclass(frozen=True)
class Adapter:
    """Where one adapter lies, and which model it belongs to."""

    model: str
    """The name of the model method."""
    base: str
    """The `hf:` model that it was tuned on, and fits."""
    folder: Path
    """Holds its files, in peft's layout."""

    def to_json(self) -> dict[str, str]:
        return {"model": self.model, "base": self.base, "folder": f"adapters/{self.folder.name}"}


Adapters = Mapping[str, Adapter]
"""A bundle's adapters, by call site. Several sites may share a folder."""
