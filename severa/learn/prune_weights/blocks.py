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
"""The distinct tokens in one forward pass, beyond those of the longest sequence."""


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
    layers: dict[str, Any] = {}
    for block_layers in _linear_layers_by_block(model).values():
        layers |= block_layers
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
    engine.model.requires_grad_(False)
    blocks = _linear_layers_by_block(engine.model)
    calibration_stream = _ActivationStream(engine, calibration, list(blocks))
    held_out_stream = _ActivationStream(engine, held_out, list(blocks))
    for number, layers in enumerate(blocks.values(), 1):
        # The block is still dense. The held-out stream moves past it now, and the other only once it has been pruned.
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
    """Prune one layer in place, and measure its error. Both matrices of moments are (inputs, inputs)."""
    if not moments.isfinite().all():
        raise ModelError(f"the inputs of `{name}` are not finite, so it cannot be pruned")
    for matrix in (moments, held_out_moments):
        # The block used the layer's weights without calling it, so no input was seen. With C = I, magnitude decides.
        if not matrix.any():
            matrix.fill_diagonal_(1)

    weights = _weight_matrix(layer)
    dense = weights.to(moments, copy=True)  # in the moments' precision, and on their device
    normalized_moments = moments / moments.diagonal().mean()
    weights.copy_(SOLVERS[solver](dense, normalized_moments, sparsity))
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
                activations = recursively_apply(self._copy_to_device, self._activations[number])
                output = self._forward(sequences, activations)
            if advance:
                self._activations[number] = recursively_apply(Tensor.cpu, output)
        if advance:
            self._depth += 1
        return moments

    def _forward(self, sequences: Sequence[WeightedSequence], activations: Any) -> Any:
        """The next block's output for one batch, given the `activations` that the block before it gave."""
        outputs = []

        def stop(block: Any, inputs: Any, output: Any) -> None:
            outputs.append(output)
            raise _BlockReached

        with ExitStack() as undo, suppress(_BlockReached):
            for block in self._blocks[: self._depth]:
                # An attribute of the instance hides the class's method, until it is deleted again.
                block.forward = lambda *args, **kwargs: activations
                undo.callback(delattr, block, "forward")
            undo.enter_context(self._blocks[self._depth].register_forward_hook(stop))
            tokens = [sequence.tokens for sequence in sequences]
            # Asking for the last position's logits has every token read. The hook stops the pass before the logits.
            last_positions = [[len(sequence.tokens) - 1] for sequence in sequences]
            self._engine.forward_pass(sequences[0].adapter).score(tokens, last_positions)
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
        self._root_weights = weights.sqrt()[:, None]  # (tokens, 1)
        self._last_inputs: Tensor | None = None

    def __call__(self, total: Tensor, layer: Any, arguments: tuple[Tensor, ...]) -> None:
        inputs = arguments[0]
        if inputs is not self._last_inputs:
            rows = inputs.reshape(-1, len(total)).to(total)  # (tokens, inputs)
            if len(rows) != len(self._root_weights):
                raise UsageError("the model has a layer that sees only some of the tokens, so they cannot be weighted")
            # sum w x x^T = (sqrt(w) X)^T (sqrt(w) X)
            rows = rows * self._root_weights
            self._last_inputs = inputs
            self._last_moments = rows.T @ rows
        total += self._last_moments


def _weighted_batches(
    engine: InferenceEngine, sequences: Sequence[WeightedSequence]
) -> Iterator[tuple[list[WeightedSequence], Tensor]]:
    """Batches with one adapter, each with the weights of its tokens in the order in which the model reads them."""
    for adapter in dict.fromkeys(sequence.adapter for sequence in sequences):
        with_adapter = [sequence for sequence in sequences if sequence.adapter == adapter]
        if not isinstance(engine.forward_pass(adapter), TreeForward):  # it cannot share prefixes
            for sequence in with_adapter:
                yield [sequence], torch.tensor(sequence.weights, dtype=torch.float32)
            continue
        tokens = [sequence.tokens for sequence in with_adapter]
        batch_tokens = _BATCH_TOKENS + max(map(len, tokens))
        for indices in engine.batches(tokens, batch_tokens):
            batch = [with_adapter[index] for index in indices]
            yield batch, _prefix_tree_weights(batch)


def _prefix_tree_weights(batch: Sequence[WeightedSequence]) -> Tensor:
    """The weight of each node of the batch's prefix tree. A shared prefix is read once, so its weights are summed."""
    tree = PrefixTree()
    nodes: list[int] = []
    weights: list[float] = []
    for sequence in batch:
        nodes += tree.add(sequence.tokens)
        weights += sequence.weights
    totals = torch.zeros(len(tree))
    return totals.index_add_(0, torch.tensor(nodes), torch.tensor(weights, dtype=torch.float32))


def _linear_layers_by_block(model: Any) -> dict[Any, dict[str, Any]]:
    """The decoder's blocks, each with its linear layers by name. Those of adapters are not among them."""
    block_count = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    # Architectures name the list of blocks differently, so it is known by its length.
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
