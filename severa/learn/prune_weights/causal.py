"""Causal scores: how much each sentence of a reply influences what follows it, found by masking it from attention."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch

from severa.learn.prune_weights.calibration import CalibrationReply
from severa.models.local.engine import InferenceEngine
from severa.models.local.forward import TreeForward

_POSITIONS_AT_ONCE = 256
"""Each position has a row of logits as wide as the vocabulary, so only so many are taken to fp32 together."""


def causal_scores(engine: InferenceEngine, reply: CalibrationReply, ends: Sequence[int]) -> list[float]:
    """For each sentence, the mean of KL(p || p with it masked) over the predictions made after it; 0 if there are none.

    `ends` are the sentences' ends, in tokens of the reply. Later tokens keep their positions, so only the sentence's
    content is lost.
    """
    # The last token predicts nothing, so it is not read.
    tokens = torch.tensor([reply.prompt + reply.written[:-1]], device=engine.device)  # (1, length)
    length = tokens.shape[1]
    positions = torch.arange(length, device=engine.device)[None]
    scores = [0.0] * len(ends)
    boundaries = [len(reply.prompt) + end for end in [0, *ends]]
    spans = [(start, end) for start, end in pairwise(boundaries) if end < length]
    if not spans:
        return scores
    # Only plain attention has a KV cache that can be cropped.
    reuses_cache = isinstance(engine.forward_pass(reply.adapter), TreeForward)

    def forward(*, cached: int, first_logit: int, **options: Any) -> Any:
        """Read the tokens that follow the `cached` ones, and keep the logits from the position `first_logit` on."""
        with torch.inference_mode():
            return engine.model(
                tokens[:, cached:],
                use_cache=reuses_cache,
                position_ids=positions[:, cached:],
                logits_to_keep=length - first_logit,
                **options,
            )

    _, first_end = spans[0]
    unmasked = forward(cached=0, first_logit=first_end)
    # From the last sentence back, so that what is left of the cache was always computed with nothing masked.
    for number in reversed(range(len(spans))):
        start, end = spans[number]
        visible = torch.ones_like(tokens)
        visible[0, start:end] = 0
        if reuses_cache:
            cache = unmasked.cache
            cache.crop(end - cache.get_seq_length())  # a negative length drops that many from the end
            masked = forward(cached=end, first_logit=end, attention_mask=visible, cache=cache)
        else:
            masked = forward(cached=0, first_logit=end, attention_mask=visible)
        following = length - end
        scores[number] = _mean_divergence(unmasked.logits[0, -following:], masked.logits[0, -following:])
    return scores


def _mean_divergence(p_logits: torch.Tensor, q_logits: torch.Tensor) -> float:
    """The mean over positions of KL(p || q) = sum p (log p - log q). The logits are (positions, vocabulary)."""
    total = 0.0
    p_chunks = p_logits.split(_POSITIONS_AT_ONCE)
    q_chunks = q_logits.split(_POSITIONS_AT_ONCE)
    for p_chunk, q_chunk in zip(p_chunks, q_chunks, strict=True):
        log_p = p_chunk.float().log_softmax(1)
        log_q = q_chunk.float().log_softmax(1)
        terms = log_p.exp() * (log_p - log_q)
        total += float(terms.nansum())  # a token that neither can write adds nothing
    return max(total, 0.0) / len(p_logits)
