"""Teacher-force every trace after every prompt, for the collapse watch."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

_CACHED_TOKENS = 8192
"""A pass holds a copy of the prompt's keys and values for each of its traces, up to about this many tokens."""
_SCORED_TOKENS = 1024
"""And a whole vocabulary of logits for each of about this many."""


def cross_score(
    model: Any, prompts: Sequence[Sequence[int]], traces: Sequence[Sequence[int]], temperature: float = 1.0
) -> list[list[float]]:
    """`result[z][j]` is the log-probability of trace z after prompt j, under a causal model's active adapter.

    Each prompt is read once, and logits are computed only where they predict a trace's token. None may be empty.
    """
    import torch

    scores = [[0.0] * len(prompts) for _ in traces]
    modes = [(module, module.training) for module in model.modules()]
    # Out of training mode there is no dropout, and activation checkpointing leaves the cache alone.
    model.eval()
    try:
        with torch.no_grad():
            for j, prompt in enumerate(prompts):
                read = model(input_ids=torch.tensor([prompt], device=model.device), use_cache=True, logits_to_keep=1)
                for batch in _batches(traces, len(prompt)):
                    sums = _continue(model, read, [traces[z] for z in batch], temperature)
                    for z, total in zip(batch, sums, strict=True):
                        scores[z][j] = total
    finally:
        for module, training in modes:
            module.training = training
    return scores


def _batches(traces: Sequence[Sequence[int]], prompt_length: int) -> list[list[int]]:
    """Traces of like length go together, so that little is padding."""
    batches: list[list[int]] = []
    room = 0
    for z in sorted(range(len(traces)), key=lambda z: -len(traces[z])):
        if room <= 0:
            width = len(traces[z])
            room = min(_CACHED_TOKENS // (prompt_length + width), _SCORED_TOKENS // width)
            batches.append([])
        batches[-1].append(z)
        room -= 1
    return batches


def _continue(model: Any, read: Any, traces: Sequence[Sequence[int]], temperature: float) -> list[float]:
    import torch

    width = max(map(len, traces))
    # Padding on the right needs no attention mask: no real token can see it.
    ids = torch.tensor([[*trace, *[0] * (width - len(trace))] for trace in traces], device=model.device)
    real = torch.tensor([[place < len(trace) for place in range(width)] for trace in traces], device=model.device)
    logits = read.logits[:, -1:].expand(len(traces), -1, -1)
    if width > 1:
        cache = copy.deepcopy(read.past_key_values)
        cache.reorder_cache(torch.zeros(len(traces), dtype=torch.long, device=model.device))
        logits = torch.cat([logits, model(input_ids=ids[:, :-1], past_key_values=cache, use_cache=True).logits], dim=1)
    chosen = (logits.float() / temperature).log_softmax(-1).gather(-1, ids[..., None])[..., 0]
    return [float(total) for total in chosen.where(real, 0.0).sum(-1)]
