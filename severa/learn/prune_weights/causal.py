"""How much each sentence of a reply sways what follows it, found by hiding it from attention."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from severa.learn.prune_weights.pairs import Reply
from severa.models.local.engine import Engine
from severa.models.local.readers import TreeReader

_POSITIONS = 256


def causal_scores(engine: Engine, reply: Reply, ends: Sequence[int]) -> list[float]:
    """For each sentence, the mean of KL(p || p with it hidden) over the predictions made after it; 0 if there are none.

    Later tokens keep their positions, so only the sentence's content is lost.
    """
    tokens, first = torch.tensor([reply.prompt + reply.written[:-1]], device=engine.device), len(reply.prompt)
    positions, scores = torch.arange(tokens.shape[1], device=engine.device)[None], [0.0] * len(ends)
    spans = [(first + start, first + end) for start, end in zip([0, *ends], ends, strict=False)]
    spans = [(start, end) for start, end in spans if end < tokens.shape[1]]
    if not spans:
        return scores
    # Only plain attention has a cache that can be wound back.
    rewinds = isinstance(engine.reader(reply.adapter), TreeReader)

    def read(known: int, wanted: int, **options: Any) -> Any:
        options |= {"position_ids": positions[:, known:], "logits_to_keep": tokens.shape[1] - wanted}
        with torch.inference_mode():
            return engine.model(tokens[:, known:], use_cache=rewinds, **options)

    whole = read(0, spans[0][1])
    for number, (start, end) in reversed(list(enumerate(spans))):
        visible = torch.ones_like(tokens)
        visible[0, start:end] = 0
        if rewinds:
            whole.cache.crop(end - whole.cache.get_seq_length())
            hidden = read(end, end, attention_mask=visible, cache=whole.cache)
        else:
            hidden = read(0, end, attention_mask=visible)
        after = tokens.shape[1] - end
        scores[number] = _mean_divergence(whole.logits[0, -after:], hidden.logits[0, -after:])
    return scores


def _mean_divergence(plain: torch.Tensor, hidden: torch.Tensor) -> float:
    total = 0.0
    for ours, theirs in zip(plain.split(_POSITIONS), hidden.split(_POSITIONS), strict=True):
        p, q = ours.float().log_softmax(1), theirs.float().log_softmax(1)
        total += float((p.exp() * (p - q)).nansum())  # a token that neither can write adds nothing
    return max(total, 0.0) / len(plain)
