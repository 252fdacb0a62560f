"""Draws the tokens of a batch of rows, each with its own seed, grammar and limit."""

from __future__ import annotations

import random
from collections.abc import Container, Sequence
from typing import Any

import torch
from llguidance import LLMatcher

from severa.models.local.readers import Reader
from severa.models.local.sequences import SamplingParameters, TokenSequence


def decode(reader: Reader, rows: Sequence[TokenSequence], vocabulary: Any, ends: Container[int]) -> None:
    """Unlike `generate`, this spends nothing on rows that have ended, and no pass on a token that a grammar forces."""
    writers = [_Writer(row, vocabulary, ends) for row in rows]
    logits, places = reader.start([row.prompt for row in rows])
    while True:
        logits = logits.float().cpu()
        choices: dict[object, _Choice] = {}
        going, tails = [], []
        for position, (writer, place) in enumerate(zip(writers, places, strict=True)):
            row, before = writer.row, len(writer.row.written)
            if (key := (place, row.drawing, writer.allowed)) not in choices:
                choices[key] = _Choice(restricted(logits[place], writer.allowed), row.drawing)
            row.entropy += choices[key].entropy
            writer.write(choices[key].draw(writer.chance))
            while reader.takes_several and writer.going and (token := forced(writer.allowed)) is not None:
                writer.write(token)
            if writer.going:
                going.append(position)
                tails.append(row.written[before:])
        if not going:
            return
        writers = [writers[position] for position in going]
        logits, places = reader.extend(going, tails)


def restricted(logits: torch.Tensor, allowed: bytes | None) -> torch.Tensor:
    """`allowed` has a byte for each token, which is 0 if the grammar forbids it."""
    if allowed is None:
        return logits
    forbidden = torch.frombuffer(bytearray(allowed), dtype=torch.uint8)[: len(logits)] == 0
    return logits.masked_fill(forbidden.to(logits.device), -torch.inf)


def forced(allowed: bytes | None) -> int | None:
    """The token that a grammar allows, if there is only one."""
    if allowed is None or len(allowed) - allowed.count(0) != 1:
        return None
    return len(allowed.rstrip(b"\0")) - 1


class _Choice:
    def __init__(self, logits: torch.Tensor, drawing: SamplingParameters) -> None:
        self.tokens, self.entropy = None, 0.0
        if drawing.top_k:
            logits, self.tokens = logits.topk(min(drawing.top_k, len(logits)))
        logs = (logits / drawing.temperature).log_softmax(0)
        shares = logs.exp()
        if drawing.top_k:
            shares[shares.cumsum(0) - shares >= drawing.top_p] = 0
        else:
            self.entropy = -float(shares @ logs.clamp(min=-1e4))
        self.bounds = shares.cumsum(0, dtype=torch.float64).numpy()

    def draw(self, chance: random.Random) -> int:
        place = int(self.bounds.searchsorted(chance.random() * self.bounds[-1], side="right"))
        return place if self.tokens is None else int(self.tokens[place])


class _Writer:
    def __init__(self, row: TokenSequence, vocabulary: Any, ends: Container[int]) -> None:
        self.row, self.ends, self.chance = row, ends, random.Random(row.seed)
        self.matcher = LLMatcher(vocabulary, row.grammar, log_level=0) if row.grammar else None
        self.allowed: bytes | None = self.matcher.compute_logit_bias() if self.matcher else None

    @property
    def going(self) -> bool:
        return not self.row.ended and len(self.row.written) < self.row.limit

    def write(self, token: int) -> None:
        row, matcher = self.row, self.matcher
        row.written.append(token)
        row.ended = token in self.ends
        if matcher and not row.ended:
            matcher.consume_token(token)
            row.ended = matcher.is_stopped()
        if matcher and self.going:
            self.allowed = matcher.compute_logit_bias()
        if matcher and matcher.is_error():
            row.ended, row.error = True, matcher.get_error().splitlines()[0]
