"""Two ways to put token sequences through a transformers model: as a tree of prefixes, or as a padded batch.

The prompts of an agent repeat each other: one system message for all, one task for a group of samples, one history
for the turns of a conversation. `TreeForward` computes each of those once, and keeps it in a KV cache for the next
batch (prefix caching, with tree attention). `PaddedForward` is for architectures that do not allow that.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface

from severa.models.local.prefix_tree import PrefixTree, tree_batches
from severa.models.local.sequences import Tokens

_TREE_ATTENTION = "severa_tree"
"""The name under which `_attention` is registered with transformers."""
_BLOCK_NODES = 256
"""How many nodes share one attention mask."""
_EVICTION_NODES = 8_192
"""The size of tree above which the nodes of finished sequences are worth evicting in the middle of a batch."""

# When a copy of some keys is faster than a pass over all of them. These affect only speed.
_MAX_SHARE_COPIED = 0.7
"""A block copies out the keys that it can see only if they are fewer than this share of all."""
_MIN_NODES_TO_COPY = _BLOCK_NODES // 4
"""It must also have more nodes than this, to share the copy."""
_COPY_COST = 10
"""A key costs about this many times as much to copy as to pass over."""
_MAX_PATH_COPIES = 4
"""The copies of all paths together stay below this many times the size of the KV cache."""

_KvCache = dict[int, list[torch.Tensor]]
"""For each layer, the keys and the values of a tree's nodes, each as (1, heads, capacity, width)."""


class Logits(NamedTuple):
    """Next-token logits for several positions. Positions with the same prefix share one row."""

    distinct: torch.Tensor
    rows: list[int]
    """For each position that was asked for, its row of `distinct`."""


class ForwardPass(Protocol):
    """Runs a model on token sequences, to decode them (`prefill`, then `extend`) or to score them."""

    multi_token: bool
    """Whether `extend` can take more than one token for a sequence."""

    @staticmethod
    def batches(sequences: Sequence[Tokens], max_tokens: int) -> list[list[int]]:
        """Group the sequences' positions into batches for which the model reads about `max_tokens` at most."""

    def prefill(self, prompts: Sequence[Tokens]) -> Logits:
        """Start a batch, and return the logits after each prompt."""

    def extend(self, active: Sequence[int], new_tokens: Sequence[Tokens]) -> Logits:
        """Add tokens to the `active` sequences, named by their places in the last call, and drop the others."""

    def score(self, sequences: Sequence[Tokens], positions: Sequence[Sequence[int]]) -> Logits:
        """Return the logits after these positions of each sequence, with gradients and without the KV cache."""


def choose_forward_pass(model: Any) -> type[TreeForward | PaddedForward]:
    """Switch the model to tree attention if it can take that, and return the kind of forward pass that suits it.

    A tree needs layers that mix tokens only by plain attention to all that came before.
    """
    config = model.config
    full_attention = set(getattr(config, "layer_types", None) or ()) <= {"full_attention"}
    restricted = any(getattr(config, key, None) for key in ("sliding_window", "attention_chunk_size", "text_config"))
    if restricted or not full_attention:
        return PaddedForward
    if not model.is_backend_compatible() or _attention_of(model) != "sdpa":
        return PaddedForward
    AttentionInterface.register(_TREE_ATTENTION, _attention)
    AttentionMaskInterface.register(_TREE_ATTENTION, AttentionMaskInterface()["sdpa"])
    model.set_attn_implementation(_TREE_ATTENTION)
    # A model that cannot switch only logs a warning.
    return TreeForward if _attention_of(model) == _TREE_ATTENTION else PaddedForward


def _attention_of(model: Any) -> object:
    # transformers has a public setter for this, and no getter.
    return model.config._attn_implementation


class PaddedForward:
    """The usual forward pass: a batch padded on the left, with transformers' own KV cache."""

    multi_token = False

    def __init__(self, model: Any) -> None:
        self.model = model

    @staticmethod
    def batches(sequences: Sequence[Tokens], max_tokens: int) -> list[list[int]]:
        longest_first = sorted(range(len(sequences)), key=lambda position: -len(sequences[position]))
        batches = []
        while longest_first:
            padded_length = len(sequences[longest_first[0]])
            size = max(1, max_tokens // padded_length)
            batches.append(longest_first[:size])
            longest_first = longest_first[size:]
        return batches

    def prefill(self, prompts: Sequence[Tokens]) -> Logits:
        self._mask = self._left_padded([[1] * len(prompt) for prompt in prompts])
        self._kv_cache: Any = None
        # Each sequence's positions count from its first real token.
        positions = (self._mask.cumsum(1) - 1).clamp(min=0)
        return self._forward(self._left_padded(prompts), positions)

    def extend(self, active: Sequence[int], new_tokens: Sequence[Tokens]) -> Logits:
        if len(active) < len(self._mask):  # drop the rows of the sequences that have ended
            self._kv_cache.reorder_cache(self._tensor(active))
        tokens = self._tensor(new_tokens)
        mask = self._mask[list(active)]
        self._mask = torch.cat([mask, torch.ones_like(tokens)], 1)
        return self._forward(tokens, positions=mask.sum(1, keepdim=True))

    def score(self, sequences: Sequence[Tokens], positions: Sequence[Sequence[int]]) -> Logits:
        logits = []
        for tokens, wanted in zip(sequences, positions, strict=True):
            output = self.model(self._tensor([tokens]), use_cache=False, logits_to_keep=self._tensor(wanted))
            logits.append(output.logits[0])
        return Logits(torch.cat(logits), list(range(sum(map(len, positions)))))

    def _forward(self, tokens: torch.Tensor, positions: torch.Tensor) -> Logits:
        output = self.model(
            tokens,
            attention_mask=self._mask,
            position_ids=positions,
            cache=self._kv_cache,
            use_cache=True,
            logits_to_keep=1,
        )
        self._kv_cache = output.cache
        return Logits(output.logits[:, -1], list(range(len(tokens))))

    def _left_padded(self, rows: Sequence[Tokens]) -> torch.Tensor:
        width = max(map(len, rows))
        return self._tensor([[0] * (width - len(row)) + list(row) for row in rows])

    def _tensor(self, numbers: Sequence[object]) -> torch.Tensor:
        return torch.tensor(numbers, device=self.model.device)


class TreeForward:
    """A forward pass over a prefix tree, laid out as one long sequence in which each node attends to its ancestors.

    Its KV cache outlives a batch, and holds only while the weights stay as they are.
    """

    multi_token = True

    def __init__(self, model: Any) -> None:
        self.model = model
        self._tree = PrefixTree()
        self._tips: list[int] = []
        """The last node of each sequence of the batch."""
        self._kv_cache: _KvCache = {}

    @staticmethod
    def batches(sequences: Sequence[Tokens], max_tokens: int) -> list[list[int]]:
        return tree_batches(sequences, max_tokens)

    def prefill(self, prompts: Sequence[Tokens]) -> Logits:
        # A prompt's last token is always computed, since its logits are needed.
        reused: set[int] = set()
        for prompt in prompts:
            reused.update(self._tree.longest_prefix(prompt[:-1]))
        self._evict_all_but(reused)
        cached = len(self._tree)
        self._tips = [self._tree.add(prompt, last_from=cached)[-1] for prompt in prompts]
        return self._forward(self._tree, cached, self._tips, self._kv_cache)

    def extend(self, active: Sequence[int], new_tokens: Sequence[Tokens]) -> Logits:
        tips = [self._tips[place] for place in active]
        # Every pass goes over the whole cache, so a long reply should not carry the sequences that have ended.
        if len(active) < len(self._tips) and len(self._tree) > _EVICTION_NODES:
            live = self._tree.with_ancestors(tips)
            if 2 * len(live) < len(self._tree):  # eviction copies the cache, so it must free at least half
                renumbered = self._evict_all_but(live)
                tips = [renumbered[tip] for tip in tips]
        cached = len(self._tree)
        self._tips = [
            self._tree.add(tokens, tip, last_from=cached)[-1] for tip, tokens in zip(tips, new_tokens, strict=True)
        ]
        return self._forward(self._tree, cached, self._tips, self._kv_cache)

    def score(self, sequences: Sequence[Tokens], positions: Sequence[Sequence[int]]) -> Logits:
        tree = PrefixTree()
        nodes = []
        for tokens, wanted in zip(sequences, positions, strict=True):
            path = tree.add(tokens[: max(wanted) + 1])
            nodes += [path[position] for position in wanted]
        return self._forward(tree, 0, nodes, kv_cache=None)

    def _evict_all_but(self, nodes: set[int]) -> dict[int, int]:
        """Drop the other nodes from the tree and the cache, and return the new numbers of these."""
        kept = sorted(nodes)
        self._tree = self._tree.subtree(kept)
        for tensors in self._kv_cache.values():
            tensors[:] = [tensor[:, :, kept] for tensor in tensors]
        return {node: number for number, node in enumerate(kept)}

    def _forward(self, tree: PrefixTree, cached: int, wanted: list[int], kv_cache: _KvCache | None) -> Logits:
        """Compute the nodes from `cached` on, and return the logits at those that are `wanted`."""
        device = self.model.device
        row_of = {node: row for row, node in enumerate(dict.fromkeys(wanted))}

        # The new nodes attend in blocks, so that no mask is as large as the tree squared.
        starts = range(cached, len(tree), _BLOCK_NODES)
        spans = [range(start, min(start + _BLOCK_NODES, len(tree))) for start in starts]
        block_type: type[_MaskedAttention | _GatheredAttention] = _MaskedAttention
        if kv_cache is not None and len(spans) == 1 and _GatheredAttention.is_faster(tree, spans[0]):
            block_type = _GatheredAttention
        blocks = [block_type(tree, span, device) for span in spans]

        output = self.model(
            torch.tensor([tree.tokens[cached:]], device=device),
            position_ids=torch.tensor([tree.depths[cached:]], device=device),
            attention_mask=torch.zeros(1, 1, 1, 1, device=device),  # a mask of four dimensions is passed on unread
            use_cache=False,
            logits_to_keep=torch.tensor([node - cached for node in row_of], device=device),
            # transformers hands a keyword that it does not know to each layer's attention function.
            tree_attention=_TreeAttention(cached, blocks, kv_cache),
        )
        return Logits(output.logits[0], [row_of[node] for node in wanted])


class _MaskedAttention:
    """Attention for neighbouring nodes, which attend together, under a mask, to the nodes that any of them can see."""

    def __init__(self, tree: PrefixTree, nodes: range, device: torch.device) -> None:
        mask = tree.attention_mask(nodes)
        visible = numpy.flatnonzero(mask.any(0))
        self._keys: torch.Tensor | slice = slice(nodes.stop)
        # Picking keys out costs a copy, which pays only if many are left behind.
        if len(visible) < _MAX_SHARE_COPIED * nodes.stop and len(nodes) > _MIN_NODES_TO_COPY:
            self._keys = torch.from_numpy(visible).to(device)
            mask = mask[:, visible]
        self._mask = torch.from_numpy(mask).to(device)
        self._biases: dict[int, torch.Tensor] = {}
        """The mask in additive form, by how many query heads share a key head. The layers share these."""

    def attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float | None) -> torch.Tensor:
        _, heads, length, width = query.shape
        group_size = heads // key.shape[1]
        if group_size not in self._biases:
            bias = torch.where(self._mask, 0.0, -torch.inf).to(query.dtype)
            self._biases[group_size] = bias.repeat(group_size, 1)
        # In grouped-query attention, the heads of a group are laid end to end as one, so that keys need no copies.
        output = scaled_dot_product_attention(
            query.reshape(1, -1, group_size * length, width),
            key[:, :, self._keys],
            value[:, :, self._keys],
            self._biases[group_size][None, None],
            scale=scale,
        )
        return output.reshape(1, heads, length, -1)


class _GatheredAttention:
    """Attention for nodes with few ancestors in common, as the ends of long replies are.

    Each attends to a copy of the keys along its own path.
    """

    @staticmethod
    def is_faster(tree: PrefixTree, nodes: range) -> bool:
        depth = max(tree.depths[nodes.start :]) + 1
        return _COPY_COST * depth < len(tree) and len(nodes) * depth < _MAX_PATH_COPIES * len(tree)

    def __init__(self, tree: PrefixTree, nodes: range, device: torch.device) -> None:
        mask = tree.attention_mask(nodes)
        lengths = mask.sum(1, keepdims=True)
        # The paths are padded to one length, with node 0.
        is_real = numpy.arange(lengths.max()) < lengths
        paths = numpy.zeros(is_real.shape, numpy.int64)
        paths[is_real] = mask.nonzero()[1]
        self._paths = torch.from_numpy(paths).to(device)
        self._is_real = torch.from_numpy(is_real).to(device)

    def attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float | None) -> torch.Tensor:
        _, heads, length, width = query.shape
        key_heads = key.shape[1]
        # Each node is a batch entry with keys of its own, and the query heads of a group are its "positions".
        output = scaled_dot_product_attention(
            query.reshape(key_heads, -1, length, width).transpose(1, 2),
            self._gather(key),
            self._gather(value),
            self._is_real[None, :, None],
            scale=scale,
        )
        return output.transpose(1, 2).reshape(1, heads, length, -1)

    def _gather(self, states: torch.Tensor) -> torch.Tensor:
        """From (1, heads, all nodes, width) to (heads, these nodes, path, width)."""
        nodes = self._paths.flatten()
        return torch.stack([head.index_select(0, nodes) for head in states[0]]).unflatten(1, self._paths.shape)


@dataclass(frozen=True)
class _TreeAttention:
    """The attention of one pass over the nodes from `cached` on. `kv_cache` holds the nodes before."""

    cached: int
    blocks: Sequence[_MaskedAttention | _GatheredAttention]
    kv_cache: _KvCache | None

    def attend(self, layer: int, query: Any, key: Any, value: Any, scale: float | None) -> torch.Tensor:
        if self.kv_cache is not None:
            if layer not in self.kv_cache:  # empty buffers, of the right shape and type
                self.kv_cache[layer] = [key[:, :, :0], value[:, :, :0]]
            old_keys, old_values = self.kv_cache[layer]
            key = self._append(old_keys, key)
            value = self._append(old_values, value)
            self.kv_cache[layer] = [key, value]
        queries = query.split(_BLOCK_NODES, dim=2)
        outputs = [block.attend(part, key, value, scale) for block, part in zip(self.blocks, queries, strict=True)]
        # transformers wants (1, nodes, heads, width).
        return torch.cat([output.transpose(1, 2) for output in outputs], dim=1)

    def _append(self, buffer: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
        """Write after the cached nodes. A buffer grows with room to spare, so that most steps copy nothing."""
        end = self.cached + new.shape[2]
        if end > buffer.shape[2]:
            _, heads, _, width = new.shape
            capacity = end + end // 8 + _BLOCK_NODES
            larger = new.new_empty(1, heads, capacity, width)
            larger[:, :, : self.cached] = buffer[:, :, : self.cached]
            buffer = larger
        buffer[:, :, self.cached : end] = new
        return buffer


def _attention(module: Any, *tensors: Any, tree_attention: _TreeAttention | None = None, **options: Any) -> Any:
    """The attention function that transformers calls. A plain call of the model gets plain attention."""
    if tree_attention is None:
        return AttentionInterface()["sdpa"](module, *tensors, **options)
    query, key, value = tensors[:3]
    return tree_attention.attend(module.layer_idx, query, key, value, options.get("scaling")), None
