"""Two ways to put token sequences through a transformers model: as a tree of prefixes, or as padded rows.

The prompts of an agent repeat each other: one system message for all, one task for a group of samples, one history
for the turns of a conversation. The tree computes each of those once, and keeps it for the next batch.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy
import torch
from transformers import AttentionInterface, AttentionMaskInterface

from severa.models.local.prefixes import Tree

Tokens = Sequence[int]
Logits = tuple[torch.Tensor, list[int]]
"""Distinct rows of logits, and which of them answers each question."""

_ATTENTION = "severa_tree"
_BLOCK = 256
_CROWDED = 8_192


class Reader(Protocol):
    takes_several: bool
    """Whether `extend` can take more than one token for a sequence."""

    def start(self, prompts: Sequence[Tokens]) -> Logits:
        """What follows each prompt."""

    def extend(self, going: Sequence[int], tails: Sequence[Tokens]) -> Logits:
        """What follows some of the sequences of the last call, by their places in it, and these further tokens."""

    def score(self, sequences: Sequence[Tokens], places: Sequence[Sequence[int]]) -> Logits:
        """What follows the tokens at these places of each sequence, with gradients."""


def prepare(model: Any) -> type[TreeReader | PaddedReader]:
    """A tree needs layers that mix tokens only by plain attention to all that came before."""
    config = model.config
    plain = set(getattr(config, "layer_types", None) or ()) <= {"full_attention"}
    limited = any(getattr(config, key, None) for key in ("sliding_window", "attention_chunk_size", "text_config"))
    if limited or not (plain and model.is_backend_compatible() and config._attn_implementation == "sdpa"):
        return PaddedReader
    AttentionInterface.register(_ATTENTION, _attend)
    AttentionMaskInterface.register(_ATTENTION, AttentionMaskInterface()["sdpa"])
    model.set_attn_implementation(_ATTENTION)
    return TreeReader if config._attn_implementation == _ATTENTION else PaddedReader


class PaddedReader:
    takes_several = False

    def __init__(self, model: Any) -> None:
        self.model = model

    def start(self, prompts: Sequence[Tokens]) -> Logits:
        width = max(map(len, prompts))
        self._mask = self._tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])
        self._cache: Any = None
        tokens = self._tensor([[0] * (width - len(prompt)) + list(prompt) for prompt in prompts])
        return self._read(tokens, (self._mask.cumsum(1) - 1).clamp(min=0))

    def extend(self, going: Sequence[int], tails: Sequence[Tokens]) -> Logits:
        if len(going) < len(self._mask):
            self._cache.reorder_cache(self._tensor(going))
        tokens, mask = self._tensor(tails), self._mask[list(going)]
        self._mask = torch.cat([mask, torch.ones_like(tokens)], 1)
        return self._read(tokens, mask.sum(1, keepdim=True))

    def score(self, sequences: Sequence[Tokens], places: Sequence[Sequence[int]]) -> Logits:
        logits = [
            self.model(self._tensor([tokens]), use_cache=False, logits_to_keep=self._tensor(own)).logits[0]
            for tokens, own in zip(sequences, places, strict=True)
        ]
        return torch.cat(logits), list(range(sum(map(len, places))))

    def _read(self, tokens: torch.Tensor, positions: torch.Tensor) -> Logits:
        output = self.model(
            tokens,
            attention_mask=self._mask,
            position_ids=positions,
            cache=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        self._cache = output.cache
        return output.logits[:, -1], list(range(len(tokens)))

    def _tensor(self, numbers: Sequence[object]) -> torch.Tensor:
        return torch.tensor(numbers, device=self.model.device)


class TreeReader:
    """What it has read holds only while the weights stay as they are."""

    takes_several = True

    def __init__(self, model: Any) -> None:
        self.model, self._tree, self._tips = model, Tree(), list[int]()
        self._memory: dict[int, list[torch.Tensor]] = {}

    def start(self, prompts: Sequence[Tokens]) -> Logits:
        read = len(self._keep({node for prompt in prompts for node in self._tree.known(prompt[:-1])}))
        self._tips = [self._tree.add(prompt, last_from=read)[-1] for prompt in prompts]
        return self._read(self._tree, read, self._tips, self._memory)

    def extend(self, going: Sequence[int], tails: Sequence[Tokens]) -> Logits:
        tips = [self._tips[place] for place in going]
        # Every pass goes over all that is remembered, so a long reply should not carry the rows that have ended.
        crowded = len(going) < len(self._tips) and len(self._tree) > _CROWDED
        if crowded and 2 * len(live := self._tree.above(tips)) < len(self._tree):
            numbers = self._keep(live)
            tips = [numbers[tip] for tip in tips]
        read = len(self._tree)
        self._tips = [self._tree.add(tail, tip, last_from=read)[-1] for tip, tail in zip(tips, tails, strict=True)]
        return self._read(self._tree, read, self._tips, self._memory)

    def score(self, sequences: Sequence[Tokens], places: Sequence[Sequence[int]]) -> Logits:
        tree, wanted = Tree(), []
        for tokens, own in zip(sequences, places, strict=True):
            path = tree.add(tokens[: max(own) + 1])
            wanted += [path[place] for place in own]
        return self._read(tree, 0, wanted, None)

    def _keep(self, nodes: set[int]) -> dict[int, int]:
        """Forget the other nodes. Returns the new numbers of these."""
        kept = sorted(nodes)
        self._tree = self._tree.only(kept)
        for parts in self._memory.values():
            parts[:] = [part[:, :, kept] for part in parts]
        return {node: number for number, node in enumerate(kept)}

    def _read(self, tree: Tree, read: int, wanted: list[int], memory: dict[int, list[torch.Tensor]] | None) -> Logits:
        device, rows = self.model.device, {node: row for row, node in enumerate(dict.fromkeys(wanted))}
        spans = [range(start, min(start + _BLOCK, len(tree))) for start in range(read, len(tree), _BLOCK)]
        apart = memory is not None and len(spans) == 1 and _Paths.pay(tree, spans[0])
        output = self.model(
            torch.tensor([tree.tokens[read:]], device=device),
            position_ids=torch.tensor([tree.depths[read:]], device=device),
            attention_mask=torch.zeros(1, 1, 1, 1, device=device),  # a mask of four dimensions is passed on unread
            use_cache=False,
            logits_to_keep=torch.tensor([node - read for node in rows], device=device),
            reading=_Reading(read, [(_Paths if apart else _Block)(tree, span, device) for span in spans], memory),
        )
        return output.logits[0], [rows[node] for node in wanted]


class _Block:
    """Some neighbouring nodes, which attend together to the nodes that any of them can see."""

    def __init__(self, tree: Tree, nodes: range, device: torch.device) -> None:
        visible = tree.visible(nodes)
        seen = numpy.flatnonzero(visible.any(0))
        # Picking keys out costs a copy, which pays only if many are left behind.
        picks = len(seen) < 0.7 * nodes.stop and len(nodes) > _BLOCK // 4
        self.keys = torch.from_numpy(seen).to(device) if picks else slice(nodes.stop)
        self._visible = torch.from_numpy(visible[:, seen] if picks else visible).to(device)
        self._biases: dict[int, torch.Tensor] = {}

    def attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float | None) -> torch.Tensor:
        """Heads that share their keys are laid end to end as one, so that the keys need no copies."""
        _, heads, length, width = query.shape
        sharing = heads // key.shape[1]
        if sharing not in self._biases:
            self._biases[sharing] = torch.where(self._visible, 0.0, -torch.inf).to(query.dtype).repeat(sharing, 1)
        mixed = torch.nn.functional.scaled_dot_product_attention(
            query.reshape(1, -1, sharing * length, width),
            key[:, :, self.keys],
            value[:, :, self.keys],
            self._biases[sharing][None, None],
            scale=scale,
        )
        return mixed.reshape(1, heads, length, -1)


class _Paths:
    """Nodes that have few ancestors in common, as the ends of long replies do. Each attends to a copy of its own."""

    @staticmethod
    def pay(tree: Tree, nodes: range) -> bool:
        """A key costs about ten times as much to copy as to pass over."""
        depth = max(tree.depths[nodes.start :]) + 1
        return 10 * depth < len(tree) and len(nodes) * depth < 4 * len(tree)

    def __init__(self, tree: Tree, nodes: range, device: torch.device) -> None:
        visible = tree.visible(nodes)
        lengths = visible.sum(1, keepdims=True)
        real = numpy.arange(lengths.max()) < lengths
        places = numpy.zeros(real.shape, numpy.int64)
        places[real] = visible.nonzero()[1]
        self._places, self._real = torch.from_numpy(places).to(device), torch.from_numpy(real).to(device)

    def attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float | None) -> torch.Tensor:
        _, heads, length, width = query.shape
        shared, places = key.shape[1], self._places.flatten()
        key, value = (torch.stack([head.index_select(0, places) for head in part[0]]) for part in (key, value))
        mixed = torch.nn.functional.scaled_dot_product_attention(
            query.reshape(shared, -1, length, width).transpose(1, 2),
            key.unflatten(1, self._places.shape),
            value.unflatten(1, self._places.shape),
            self._real[None, :, None],
            scale=scale,
        )
        return mixed.transpose(1, 2).reshape(1, heads, length, -1)


@dataclass(frozen=True)
class _Reading:
    """One pass over the nodes from `read` on. `memory` has each layer's keys and values for the nodes before."""

    read: int
    blocks: Sequence[_Block | _Paths]
    memory: dict[int, list[torch.Tensor]] | None

    def attend(self, layer: int, query: Any, key: Any, value: Any, scale: float | None) -> torch.Tensor:
        if self.memory is not None:
            held = self.memory.setdefault(layer, [key[:, :, :0], value[:, :, :0]])
            key, value = held[:] = [self._stored(old, new) for old, new in zip(held, (key, value), strict=True)]
        parts = zip(self.blocks, query.split(_BLOCK, 2), strict=True)
        return torch.cat([block.attend(part, key, value, scale).transpose(1, 2) for block, part in parts], 1)

    def _stored(self, held: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
        end = self.read + new.shape[2]
        if end > held.shape[2]:
            old, held = held, new.new_empty(1, new.shape[1], end + end // 8 + _BLOCK, new.shape[3])
            held[:, :, : self.read] = old[:, :, : self.read]
        held[:, :, self.read : end] = new
        return held


def _attend(module: Any, *parts: Any, reading: _Reading | None = None, **options: Any) -> Any:
    if reading is None:
        return AttentionInterface()["sdpa"](module, *parts, **options)
    query, key, value = parts[:3]
    return reading.attend(module.layer_idx, query, key, value, options.get("scaling")), None
