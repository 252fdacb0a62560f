"""How much each sentence of a reply sways what follows it, found by hiding it from attention."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch

from severa.learn.prune_weights.calibration import CalibrationReply
from severa.models.local.engine import InferenceEngine
from severa.models.local.forward import TreeForward

_POSITIONS_AT_ONCE = 256


def causal_scores(engine: InferenceEngine, reply: CalibrationReply, ends: Sequence[int]) -> list[float]:
    """For each sentence, the mean of KL(p || p with it hidden) over the predictions made after it; 0 if there are none.

    Later tokens keep their positions, so only the sentence's content is lost.
    """
    tokens = torch.tensor([reply.prompt + reply.written[:-1]], device=engine.device)
    length = tokens.shape[1]
    positions = torch.arange(length, device=engine.device)[None]
    scores = [0.0] * len(ends)
    boundaries = [len(reply.prompt) + end for end in [0, *ends]]
    spans = [(start, end) for start, end in pairwise(boundaries) if end < length]
    if not spans:
        return scores
    # Only plain attention has a KV cache that can be cropped.
    reuses_cache = isinstance(engine.forward_pass(reply.adapter), TreeForward)

    def forward(cached: int, first_logit: int, **options: Any) -> Any:
        options |= {"position_ids": positions[:, cached:], "logits_to_keep": length - first_logit}
        with torch.inference_mode():
            return engine.model(tokens[:, cached:], use_cache=reuses_cache, **options)

    _, first_end = spans[0]
    plain = forward(0, first_end)
    # From the last sentence back, so that what is left of the cache was always computed with nothing hidden.
    for number, (start, end) in reversed(list(enumerate(spans))):
        visible = torch.ones_like(tokens)
        visible[0, start:end] = 0
        if reuses_cache:
            plain.cache.crop(end - plain.cache.get_seq_length())
            hidden = forward(end, end, attention_mask=visible, cache=plain.cache)
        else:
            hidden = forward(0, end, attention_mask=visible)
        following = length - end
        scores[number] = _mean_divergence(plain.logits[0, -following:], hidden.logits[0, -following:])
    return scores


def _mean_divergence(plain: torch.Tensor, hidden: torch.Tensor) -> float:
    total = 0.0
    for plain_part, hidden_part in zip(plain.split(_POSITIONS_AT_ONCE), hidden.split(_POSITIONS_AT_ONCE), strict=True):
        log_p = plain_part.float().log_softmax(1)
        log_q = hidden_part.float().log_softmax(1)
        total += float((log_p.exp() * (log_p - log_q)).nansum())  # a token that neither can write adds nothing
    return max(total, 0.0) / len(plain)
