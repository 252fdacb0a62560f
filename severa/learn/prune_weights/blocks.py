"""Prunes a model one block at a time. Each block is calibrated on what the pruned blocks before it give."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from transformers.pytorch_utils import Conv1D

from severa.errors import ModelError, UsageError
from severa.learn.prune_weights.report import Layer
from severa.learn.prune_weights.settings import Solver, Sparsity
from severa.learn.prune_weights.solvers import SOLVERS, reconstruction_error
from severa.models.local.engine import Engine
from severa.models.local.prefixes import Tree
from severa.models.local.readers import TreeReader

_BATCH_TOKENS = 1_024


@dataclass(frozen=True)
class Passage:
    tokens: Sequence[int]
    weights: Sequence[float]
    adapter: str | None = None


def check_prunable(model: Any, sparsity: Sparsity) -> None:
    if getattr(model.config, "quantization_config", None):
        raise UsageError("a quantised model cannot be pruned\n  help: prune the model that it was made from")
    layers = {name: layer for own in _blocks(model).values() for name, layer in own.items()}
    if not layers:
        raise UsageError(f"a `{model.config.model_type}` model has no list of blocks with linear layers to prune")
    for name, layer in layers.items():
        if sparsity.group and (width := _matrix(layer).shape[1]) % sparsity.group:
            raise UsageError(f"{sparsity} needs inputs in groups of {sparsity.group}, and `{name}` has {width}")


def prune_blocks(
    engine: Engine, calibration: Sequence[Passage], held_out: Sequence[Passage], solver: Solver, sparsity: Sparsity
) -> Iterator[list[Layer]]:
    """Changes the model in place, and gives each block's layers when it is done.

    The held-out passages go through the dense blocks, so their error is on the same inputs however the model is pruned.
    """
    blocks = _blocks(engine.model.requires_grad_(False))
    fitting, testing = (Stream(engine, passages, list(blocks)) for passages in (calibration, held_out))
    for layers in blocks.values():
        moments, unseen, done = fitting.moments(layers), testing.moments(layers, advance=True), []
        for name, layer in layers.items():
            own, others, matrix = moments.pop(name), unseen.pop(name), _matrix(layer)
            if not own.isfinite().all():
                raise ModelError(f"the inputs of `{name}` are not finite, so it cannot be pruned")
            for one in (own, others):
                if not one.any():  # the block used its weights without calling it, so only their size is known
                    one.fill_diagonal_(1)
            dense = matrix.to(own, copy=True)
            matrix.copy_(SOLVERS[solver](dense, own / own.diagonal().mean(), sparsity))
            errors = [reconstruction_error(dense, matrix.to(own), one) for one in (own, others)]
            done.append(Layer(name, matrix.numel(), matrix.numel() - int(matrix.count_nonzero()), *errors))
        if layers is not blocks[next(reversed(blocks))]:
            fitting.moments({}, advance=True)
        yield done
    engine.forget()


class Stream:
    """Some passages on their way through the blocks. Between blocks they wait in main memory.

    The model's own `forward` calls each block, with whatever masks and positions its architecture needs. The blocks
    before it give back what was kept, and those after it are never reached.
    """

    def __init__(self, engine: Engine, passages: Sequence[Passage], blocks: Sequence[Any]) -> None:
        self.engine, self.blocks, self.depth = engine, blocks, 0
        self.batches = list(_batches(engine, passages))
        self.kept: list[Any] = [None] * len(self.batches)

    def moments(self, layers: Mapping[str, Any], *, advance: bool = False) -> dict[str, Tensor]:
        """The sum of w x x^T over these layers' inputs, in the next block. `advance` leaves that block behind."""
        device = self.engine.device if self.engine.device.type == "cuda" else torch.device("cpu")
        sums = {name: torch.zeros(2 * [_matrix(layer).shape[1]], device=device) for name, layer in layers.items()}
        for number, (passages, weights) in enumerate(self.batches):
            with ExitStack() as hooks:
                add = Adder(weights.to(device))
                for name, layer in layers.items():
                    hooks.enter_context(layer.register_forward_pre_hook(partial(add, sums[name])))
                output = self._through(passages, tree_map_only(Tensor, self._on_device, self.kept[number]))
            if advance:
                self.kept[number] = tree_map_only(Tensor, Tensor.cpu, output)
        self.depth += advance
        return sums

    def _through(self, passages: Sequence[Passage], kept: Any) -> Any:
        outputs = []

        def stop(block: Any, inputs: Any, output: Any) -> None:
            outputs.append(output)
            raise _Reached

        with ExitStack() as undo, suppress(_Reached):
            for block in self.blocks[: self.depth]:
                block.forward = lambda *args, **kwargs: kept
                undo.callback(delattr, block, "forward")
            undo.enter_context(self.blocks[self.depth].register_forward_hook(stop))
            sequences = [passage.tokens for passage in passages]
            self.engine.reader(passages[0].adapter).score(sequences, [[len(tokens) - 1] for tokens in sequences])
        return outputs[0]

    def _on_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.engine.device, copy=True)  # some blocks add to their input in place


class _Reached(Exception):
    """The block that was wanted has run."""


class Adder:
    """The weights scale a copy of the inputs, never the forward pass. Layers that share an input share the work."""

    def __init__(self, weights: Tensor) -> None:
        self.roots, self.inputs = weights.sqrt()[:, None], None

    def __call__(self, total: Tensor, layer: Any, arguments: tuple[Tensor, ...]) -> None:
        if arguments[0] is not self.inputs:
            self.inputs, rows = arguments[0], arguments[0].reshape(-1, len(total)).to(total)
            if len(rows) != len(self.roots):
                raise UsageError("the model has a layer that sees only some of the tokens, so they cannot be weighted")
            rows = rows * self.roots
            self.product = rows.T @ rows
        total += self.product


def _batches(engine: Engine, passages: Sequence[Passage]) -> Iterator[tuple[list[Passage], Tensor]]:
    """Each with the weights of its tokens as they are read. A shared prefix is read once, with its weights summed."""
    for adapter in dict.fromkeys(passage.adapter for passage in passages):
        own = [passage for passage in passages if passage.adapter == adapter]
        if not isinstance(engine.reader(adapter), TreeReader):
            yield from (([passage], torch.tensor(passage.weights, dtype=torch.float32)) for passage in own)
            continue
        size = _BATCH_TOKENS + max(len(passage.tokens) for passage in own)
        for places in engine.batches([passage.tokens for passage in own], size):
            batch, tree = [own[place] for place in places], Tree()
            nodes = torch.tensor([node for passage in batch for node in tree.add(passage.tokens)])
            weights = torch.tensor([weight for passage in batch for weight in passage.weights], dtype=torch.float32)
            yield batch, torch.zeros(len(tree)).index_add_(0, nodes, weights)


def _blocks(model: Any) -> dict[Any, dict[str, Any]]:
    """The decoder's blocks, each with its linear layers by name. Those of adapters are not among them."""
    count = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    lists = [(path, own) for path, own in model.named_modules() if isinstance(own, torch.nn.ModuleList)]
    path, found = next((pair for pair in lists if len(pair[1]) == count), ("", []))
    return {
        block: {
            name.removesuffix(".base_layer"): layer
            for name, layer in block.named_modules(prefix=f"{path}.{number}")
            if isinstance(layer, torch.nn.Linear | Conv1D) and ".lora_" not in name
        }
        for number, block in enumerate(found)
    }


def _matrix(layer: Any) -> Tensor:
    """A view of its weights as outputs x inputs."""
    return layer.weight.T if isinstance(layer, Conv1D) else layer.weight
