"""Prunes a model one block at a time. Each block is calibrated on what the pruned blocks before it give.

A solver needs only the second moments of a layer's inputs: the sum of w x x^T over the tokens x, of weights w.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from accelerate.utils import recursively_apply
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from severa.errors import ModelError, UsageError
from severa.learn.prune_weights.report import PrunedLayer
from severa.learn.prune_weights.settings import SolverName, Sparsity
from severa.learn.prune_weights.solvers import SOLVERS, reconstruction_error
from severa.models.local.engine import InferenceEngine
from severa.models.local.forward import TreeForward
from severa.models.local.prefix_tree import PrefixTree

_BATCH_TOKENS = 1_024


@dataclass(frozen=True)
class WeightedSequence:
    """A prompt and its reply as token ids, with a weight for each token."""

    tokens: Sequence[int]
    weights: Sequence[float]
    adapter: str | None = None


def check_prunable(model: Any, sparsity: Sparsity) -> None:
    """Refuse a model that is quantised, has no blocks, or has a layer that the sparsity's pattern does not fit."""
    if getattr(model.config, "quantization_config", None):
        raise UsageError("a quantised model cannot be pruned\n  help: prune the model that it was made from")
    layers = {name: layer for own in _linear_layers_by_block(model).values() for name, layer in own.items()}
    if not layers:
        raise UsageError(f"a `{model.config.model_type}` model has no list of blocks with linear layers to prune")
    for name, layer in layers.items():
        if sparsity.group and _input_width(layer) % sparsity.group:
            raise UsageError(
                f"{sparsity} needs inputs in groups of {sparsity.group}, and `{name}` has {_input_width(layer)}"
            )


def prune_blocks(
    engine: InferenceEngine,
    calibration: Sequence[WeightedSequence],
    held_out: Sequence[WeightedSequence],
    solver: SolverName,
    sparsity: Sparsity,
) -> Iterator[list[PrunedLayer]]:
    """Prune the model in place, and yield each block's layers when it is done.

    Held-out sequences go through the dense blocks, so their error is on the same inputs however the model is pruned.
    """
    blocks = _linear_layers_by_block(engine.model.requires_grad_(False))
    calibration_stream = _ActivationStream(engine, calibration, list(blocks))
    held_out_stream = _ActivationStream(engine, held_out, list(blocks))
    for number, layers in enumerate(blocks.values(), 1):
        moments = calibration_stream.run_block(layers)
        held_out_moments = held_out_stream.run_block(layers, advance=True)
        # Each layer's moments are dropped as soon as they have been used, since they are large.
        pruned = [
            _prune_layer(name, layer, moments.pop(name), held_out_moments.pop(name), solver, sparsity)
            for name, layer in layers.items()
        ]
        if number < len(blocks):
            calibration_stream.run_block({}, advance=True)
        yield pruned
    engine.clear_cache()


def _prune_layer(
    name: str, layer: Any, moments: Tensor, held_out_moments: Tensor, solver: SolverName, sparsity: Sparsity
) -> PrunedLayer:
    if not moments.isfinite().all():
        raise ModelError(f"the inputs of `{name}` are not finite, so it cannot be pruned")
    for own in (moments, held_out_moments):
        if not own.any():  # the block used its weights without calling it, so only their size is known
            own.fill_diagonal_(1)
    weights = _weight_matrix(layer)
    dense = weights.to(moments, copy=True)
    weights.copy_(SOLVERS[solver](dense, moments / moments.diagonal().mean(), sparsity))
    sparse = weights.to(moments)  # as rounded to the model's precision
    return PrunedLayer(
        name,
        weights=weights.numel(),
        zeros=weights.numel() - int(weights.count_nonzero()),
        calibration_error=reconstruction_error(dense, sparse, moments),
        held_out_error=reconstruction_error(dense, sparse, held_out_moments),
    )


class _ActivationStream:
    """Some sequences on their way through the blocks. Between blocks, their activations wait in main memory.

    The model's own `forward` calls each block, with whatever masks and positions its architecture needs. The blocks
    before it return the saved activations, and those after it are never reached.
    """

    def __init__(self, engine: InferenceEngine, sequences: Sequence[WeightedSequence], blocks: Sequence[Any]) -> None:
        self._engine = engine
        self._blocks = blocks
        self._depth = 0
        self._batches = list(_weighted_batches(engine, sequences))
        self._activations: list[Any] = [None] * len(self._batches)

    def run_block(self, layers: Mapping[str, Any], *, advance: bool = False) -> dict[str, Tensor]:
        """Run the next block, and return the second moments of these layers' inputs. `advance` moves past it."""
        device = self._engine.device if self._engine.device.type == "cuda" else torch.device("cpu")
        widths = {name: _input_width(layer) for name, layer in layers.items()}
        moments = {name: torch.zeros(width, width, device=device) for name, width in widths.items()}
        for number, (sequences, weights) in enumerate(self._batches):
            with ExitStack() as hooks:
                accumulate = MomentAccumulator(weights.to(device))
                for name, layer in layers.items():
                    hooks.enter_context(layer.register_forward_pre_hook(partial(accumulate, moments[name])))
                output = self._forward(sequences, recursively_apply(self._copy_to_device, self._activations[number]))
            if advance:
                self._activations[number] = recursively_apply(Tensor.cpu, output)
        if advance:
            self._depth += 1
        return moments

    def _forward(self, sequences: Sequence[WeightedSequence], activations: Any) -> Any:
        outputs = []

        def stop(block: Any, inputs: Any, output: Any) -> None:
            outputs.append(output)
            raise _BlockReached

        with ExitStack() as undo, suppress(_BlockReached):
            for block in self._blocks[: self._depth]:
                block.forward = lambda *args, **kwargs: activations
                undo.callback(delattr, block, "forward")
            undo.enter_context(self._blocks[self._depth].register_forward_hook(stop))
            tokens = [sequence.tokens for sequence in sequences]
            self._engine.forward_pass(sequences[0].adapter).score(tokens, [[len(own) - 1] for own in tokens])
        return outputs[0]

    def _copy_to_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._engine.device, copy=True)  # some blocks add to their input in place


class _BlockReached(Exception):
    """The block that was wanted has run."""


class MomentAccumulator:
    """A forward pre-hook that adds a batch's weighted second moments to a layer's total.

    The weights scale a copy of the inputs, never the forward pass. Layers that share an input share the work.
    """

    def __init__(self, weights: Tensor) -> None:
        self._root_weights = weights.sqrt()[:, None]
        self._last_inputs: Tensor | None = None

    def __call__(self, total: Tensor, layer: Any, arguments: tuple[Tensor, ...]) -> None:
        inputs = arguments[0]
        if inputs is not self._last_inputs:
            rows = inputs.reshape(-1, len(total)).to(total)
            if len(rows) != len(self._root_weights):
                raise UsageError("the model has a layer that sees only some of the tokens, so they cannot be weighted")
            rows = rows * self._root_weights
            self._last_inputs = inputs
            self._last_moments = rows.T @ rows
        total += self._last_moments


def _weighted_batches(
    engine: InferenceEngine, sequences: Sequence[WeightedSequence]
) -> Iterator[tuple[list[WeightedSequence], Tensor]]:
    """Batches, each with the weights of its tokens in the order in which the model reads them."""
    for adapter in dict.fromkeys(sequence.adapter for sequence in sequences):
        own = [sequence for sequence in sequences if sequence.adapter == adapter]
        if not isinstance(engine.forward_pass(adapter), TreeForward):
            for sequence in own:
                yield [sequence], torch.tensor(sequence.weights, dtype=torch.float32)
            continue
        size = _BATCH_TOKENS + max(len(sequence.tokens) for sequence in own)
        for indices in engine.batches([sequence.tokens for sequence in own], size):
            batch = [own[index] for index in indices]
            # A shared prefix is read once, so its tokens' weights are summed.
            tree = PrefixTree()
            nodes = torch.tensor([node for sequence in batch for node in tree.add(sequence.tokens)])
            weights = torch.tensor([weight for sequence in batch for weight in sequence.weights], dtype=torch.float32)
            yield batch, torch.zeros(len(tree)).index_add_(0, nodes, weights)


def _linear_layers_by_block(model: Any) -> dict[Any, dict[str, Any]]:
    """The decoder's blocks, each with its linear layers by name. Those of adapters are not among them."""
    block_count = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    for path, module in model.named_modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == block_count:
            return {block: _linear_layers(block, f"{path}.{number}") for number, block in enumerate(module)}
    return {}


def _linear_layers(block: Any, path: str) -> dict[str, Any]:
    return {
        name.removesuffix(".base_layer"): layer
        for name, layer in block.named_modules(prefix=path)
        if isinstance(layer, torch.nn.Linear | Conv1D) and ".lora_" not in name
    }


def _weight_matrix(layer: Any) -> Tensor:
    """A view of its weights as outputs x inputs."""
    return layer.weight.T if isinstance(layer, Conv1D) else layer.weight


def _input_width(layer: Any) -> int:
    return int(_weight_matrix(layer).shape[1])
