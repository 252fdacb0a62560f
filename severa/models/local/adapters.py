"""LoRA adapters: the tuned weights of a language model's call sites. No proof depends on them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from severa.runtime.model import Model, Request

ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"


@dataclass(frozen=True)
class Adapter:
    model: str
    """The name of the model method."""
    base: str
    """The `hf:` model that it was tuned on, and fits."""
    folder: Path
    """In peft's layout."""

    def to_json(self) -> dict[str, str]:
        return {"model": self.model, "base": self.base, "folder": f"adapters/{self.folder.name}"}


Adapters = Mapping[str, Adapter]
"""By call site. Several sites may share a folder."""


class BySite:
    """A model that answers with other weights at some call sites."""

    def __init__(self, usual: Model, sites: Mapping[str, Model]) -> None:
        self.usual, self.sites, self.deterministic = usual, sites, usual.deterministic

    def sample(self, request: Request) -> object:
        return self.sites.get(request.site, self.usual).sample(request)
