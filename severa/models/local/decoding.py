"""The sampling loop: draws the tokens of a batch of sequences, each with its own seed, grammar and limit."""

from __future__ import annotations

import random
from collections.abc import Container, Sequence
from typing import Any

import torch
from llguidance import LLMatcher

from severa.models.local.forward import ForwardPass
from severa.models.local.sequences import SamplingParameters, TokenSequence

TokenMask = bytes | None
"""A byte for each token, which is 0 if the grammar forbids it. None where there is no grammar."""


def decode(
    forward: ForwardPass, sequences: Sequence[TokenSequence], vocabulary: Any, eos_tokens: Container[int]
) -> None:
    """Fill in the sequences' completions.

    Unlike transformers' `generate`, this spends nothing on sequences that have ended, and no forward pass on a token
    that a grammar forces.
    """
    decoders = [_SequenceDecoder(sequence, vocabulary, eos_tokens) for sequence in sequences]
    logits, rows = forward.prefill([sequence.prompt for sequence in sequences])
    while True:
        logits = logits.float().cpu()
        # The samples of a group agree on all but their seeds until they diverge, and so share a distribution.
        distributions: dict[object, _Distribution] = {}
        active = []
        new_tokens = []
        for place, (decoder, row) in enumerate(zip(decoders, rows, strict=True)):
            sequence = decoder.sequence
            key = (row, sequence.sampling, decoder.allowed)
            if key not in distributions:
                distributions[key] = _Distribution(mask_logits(logits[row], decoder.allowed), sequence.sampling)
            length_before = len(sequence.written)
            decoder.draw(distributions[key])
            if forward.multi_token:  # jump-forward decoding
                decoder.append_forced_tokens()
            if decoder.is_active:
                active.append(place)
                new_tokens.append(sequence.written[length_before:])
        if not active:
            return
        decoders = [decoders[place] for place in active]
        logits, rows = forward.extend(active, new_tokens)


def mask_logits(logits: torch.Tensor, allowed: TokenMask) -> torch.Tensor:
    """Give the tokens that a grammar forbids no probability."""
    if allowed is None:
        return logits
    forbidden = torch.frombuffer(bytearray(allowed), dtype=torch.uint8)[: len(logits)] == 0
    return logits.masked_fill(forbidden.to(logits.device), -torch.inf)


def forced_token(allowed: TokenMask) -> int | None:
    """The token that a grammar allows, if there is only one.

    >>> forced_token(bytes([0, 0, 200, 0])), forced_token(bytes([200, 0, 200, 0]))
    (2, None)
    """
    if allowed is None:
        return None
    choices = len(allowed) - allowed.count(0)
    if choices != 1:
        return None
    return len(allowed.rstrip(b"\0")) - 1  # the position of the last byte that is not 0


class _Distribution:
    """The distribution of the next token, after the temperature, top-k and top-p."""

    def __init__(self, logits: torch.Tensor, sampling: SamplingParameters) -> None:
        self.entropy = 0.0
        """Measured only if the distribution is not truncated."""
        self._top_tokens = None
        if sampling.top_k:
            logits, self._top_tokens = logits.topk(min(sampling.top_k, len(logits)))
        log_probabilities = (logits / sampling.temperature).log_softmax(0)
        probabilities = log_probabilities.exp()
        if sampling.top_k:
            # Nucleus sampling: drop a token if the likelier ones already make up `top_p`.
            mass_before = probabilities.cumsum(0) - probabilities
            probabilities[mass_before >= sampling.top_p] = 0
        else:
            # Without the clamp, a forbidden token would give 0 * -inf.
            self.entropy = -float(probabilities @ log_probabilities.clamp(min=-1e4))
        self._cumulative = probabilities.cumsum(0, dtype=torch.float64).numpy()

    def draw(self, rng: random.Random) -> int:
        """Inverse transform sampling, which takes exactly one number from the generator."""
        point = rng.random() * self._cumulative[-1]  # the total is below 1 after top-p
        index = int(self._cumulative.searchsorted(point, side="right"))
        return index if self._top_tokens is None else int(self._top_tokens[index])


class _SequenceDecoder:
    """One sequence while it is being written. It has its own generator, so its tokens do not depend on its batch."""

    def __init__(self, sequence: TokenSequence, vocabulary: Any, eos_tokens: Container[int]) -> None:
        self.sequence = sequence
        self._eos_tokens = eos_tokens
        self._rng = random.Random(sequence.seed)
        self._matcher = LLMatcher(vocabulary, sequence.grammar, log_level=0) if sequence.grammar else None
        self.allowed: TokenMask = self._matcher.compute_logit_bias() if self._matcher else None

    @property
    def is_active(self) -> bool:
        return not self.sequence.ended and len(self.sequence.written) < self.sequence.limit

    def draw(self, distribution: _Distribution) -> None:
        self.sequence.entropy += distribution.entropy
        self._append(distribution.draw(self._rng))

    def append_forced_tokens(self) -> None:
        while self.is_active and (token := forced_token(self.allowed)) is not None:
            self._append(token)

    def _append(self, token: int) -> None:
        sequence = self.sequence
        sequence.written.append(token)
        sequence.ended = token in self._eos_tokens
        matcher = self._matcher
        if not matcher:
            return
        if not sequence.ended:
            matcher.consume_token(token)
            sequence.ended = matcher.is_stopped()
        if self.is_active:
            self.allowed = matcher.compute_logit_bias()
        if matcher.is_error():
            sequence.ended = True
            sequence.error = matcher.get_error().splitlines()[0]
