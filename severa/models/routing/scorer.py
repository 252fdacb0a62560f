"""Measures how surprising a context is to a small local model, given the query."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from severa.errors import ModelError
from severa.models.local.chat import locate, require_installed
from severa.models.secrets import scrub
from severa.precision import default_device, fastest_type
from severa.runtime.model import describe_error

_MAX_CHARACTERS_PER_TOKEN = 20  # so that a long context is not tokenized in vain
_MAX_EXPONENT = 700  # a little above this, `math.exp` overflows
_lock = threading.Lock()


class PerplexityScorer:
    """An `hf:` model that reads the last `tokens` tokens of a query, and scores the first `tokens` of its context."""

    def __init__(self, source: str, tokens: int) -> None:
        require_installed(f"the scorer `{source}`", "torch", "transformers")
        self.source = source
        self.tokens = tokens
        self._place, self._version = locate(source.removeprefix("hf:"), Path())

    def perplexity(self, query: str, context: str) -> float:
        """The context's perplexity after the query. It is safe to call from many threads."""
        try:
            with _lock:
                return perplexity(self._losses(query, context) if context.strip() else [])
        except Exception as error:
            raise ModelError(f"the scorer `{self.source}` cannot be run: {scrub(describe_error(error))}") from None

    def _losses(self, query: str, context: str) -> list[float]:
        import torch

        model, tokenizer = _load(self._place, self._version)
        max_tokens = min(self.tokens, getattr(model.config, "max_position_embeddings", 2 * self.tokens) // 2)
        max_characters = max_tokens * _MAX_CHARACTERS_PER_TOKEN
        texts = [f"{query[-max_characters:]}\n", context[:max_characters]]
        given, scored = tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
        given = given[-max_tokens:]
        scored = scored[:max_tokens]
        with torch.inference_mode():
            tokens = torch.tensor([given + scored], device=model.device)
            logits = model(tokens[:, :-1], logits_to_keep=len(scored), use_cache=False).logits[0, -len(scored) :]
            losses = torch.nn.functional.cross_entropy(logits.float(), tokens[0, len(given) :], reduction="none")
        return list(losses.tolist())


def perplexity(losses: Sequence[float]) -> float:
    """The perplexity of a text, from each token's negative log-likelihood. An empty one is as hard as can be."""
    mean = math.fsum(losses) / len(losses) if losses else math.inf
    return math.exp(mean) if mean < _MAX_EXPONENT else math.inf


@cache
def _load(place: str, version: str) -> tuple[Any, Any]:
    """The model and its tokenizer. `version` is only part of the key, so that changed files are read again."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    device = default_device()
    model = AutoModelForCausalLM.from_pretrained(place, dtype=fastest_type(device), trust_remote_code=False)
    return model.to(device).eval(), AutoTokenizer.from_pretrained(place, trust_remote_code=False)
