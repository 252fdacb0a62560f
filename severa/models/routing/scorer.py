"""Measures how surprising a context is to a local model, given the query."""

from __future__ import annotations

import threading
from functools import cache
from pathlib import Path
from typing import Any

from severa.errors import ModelError
from severa.models.local.chat import locate, require_installed
from severa.models.routing.signals import perplexity
from severa.models.secrets import scrub
from severa.precision import fastest_type
from severa.runtime.model import describe_error

_CHARACTERS_A_TOKEN = 20  # at most, so that a long context is not tokenized in vain
_lock = threading.Lock()


class Scorer:
    """It reads the last `tokens` tokens of the query, and the first `tokens` of the context."""

    def __init__(self, source: str, tokens: int) -> None:
        require_installed(f"the scorer `{source}`", "torch", "transformers")
        self.source, self.tokens, self._place = source, tokens, locate(source.removeprefix("hf:"), Path())

    def perplexity(self, query: str, context: str) -> float:
        try:
            with _lock:
                return perplexity(self._losses(query, context) if context.strip() else [])
        except Exception as error:
            raise ModelError(f"the scorer `{self.source}` cannot be run: {scrub(describe_error(error))}") from None

    def _losses(self, query: str, context: str) -> list[float]:
        import torch

        model, tokenizer = _load(*self._place)
        most = min(self.tokens, getattr(model.config, "max_position_embeddings", 2 * self.tokens) // 2)
        room = most * _CHARACTERS_A_TOKEN
        given, scored = tokenizer(
            [f"{query[-room:]}\n", context[:room]], add_special_tokens=False, verbose=False
        ).input_ids
        given, scored = given[-most:], scored[:most]
        with torch.inference_mode():
            tokens = torch.tensor([given + scored], device=model.device)
            logits = model(tokens[:, :-1], logits_to_keep=len(scored), use_cache=False).logits[0, -len(scored) :]
            losses = torch.nn.functional.cross_entropy(logits.float(), tokens[0, len(given) :], reduction="none")
        return list(losses.tolist())


@cache
def _load(place: str, version: str) -> tuple[Any, Any]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    model = AutoModelForCausalLM.from_pretrained(place, dtype=fastest_type(device), trust_remote_code=False)
    return model.to(device).eval(), AutoTokenizer.from_pretrained(place, trust_remote_code=False)
