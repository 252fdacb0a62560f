"""Wanda, SparseGPT and ALPS. Each prunes one linear layer, given its weights W (outputs x inputs) and C = sum w x x^T.

None of them knows how the tokens were weighted, and none changes its arguments.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy
import torch
from torch import Tensor

from severa.learn.prune_weights.settings import SolverName, Sparsity

DAMPING = 0.01
"""The share of C's mean diagonal that is added to its diagonal, so that it can be inverted."""

_BLOCK_COLUMNS = 128
_ADMM_ROUNDS = 100
_ADMM_STEPS_PER_ROUND = 3
_ADMM_SETTLED = 0.0003
_REFIT_STEPS = 10


def wanda(weights: Tensor, moments: Tensor, sparsity: Sparsity) -> Tensor:
    """Zero the weights of each row that are smallest times their input's norm. The others stay as they are."""
    scores = weights.abs() * moments.diagonal().sqrt()
    return weights.masked_fill(_lowest(scores, sparsity.share, sparsity.group or weights.shape[1]), 0)


def sparsegpt(weights: Tensor, moments: Tensor, sparsity: Sparsity) -> Tensor:
    """Zero the cheapest weights column by column, and update the later columns to make up for each cut."""
    dead_inputs = moments.diagonal() == 0
    inverse = _inverse(_damped(moments + torch.diag(dead_inputs.to(moments.dtype))))
    factor = torch.linalg.cholesky(inverse, upper=True)
    scales = factor.diagonal()[:, None]
    # Transposed, so that each column of W lies together in memory.
    columns = weights.masked_fill(dead_inputs, 0).T.contiguous()
    span = sparsity.group or _BLOCK_COLUMNS  # how many columns' zeros are chosen at once
    for start in range(0, len(columns), _BLOCK_COLUMNS):
        end = min(start + _BLOCK_COLUMNS, len(columns))
        errors = torch.empty_like(columns[start:end])
        for j in range(start, end):
            if j % span == 0:
                scores = (columns[j : j + span] / scales[j : j + span]).square()
                cut = _lowest(scores.T, sparsity.share, sparsity.group).T
            removed = columns[j] * cut[j % span]
            errors[j - start] = removed / scales[j]
            columns[j] -= removed
            columns[j + 1 : end].addr_(factor[j, j + 1 : end], errors[j - start], alpha=-1)
        # The columns after the block are updated once for all of it, which is faster.
        columns[end:].addmm_(factor[start:end, end:].T, errors, alpha=-1)
    return columns.T.contiguous()


def alps(weights: Tensor, moments: Tensor, sparsity: Sparsity) -> Tensor:
    """Choose the zeros over the whole layer by ADMM, and then refit the other weights."""
    # The inputs are rescaled so that C has a unit diagonal.
    damped = _damped(moments)
    scales = damped.diagonal().sqrt()
    correlations = damped / scales / scales[:, None]
    dense = weights * scales
    target = dense @ correlations
    identity = torch.eye(len(correlations), dtype=correlations.dtype, device=correlations.device)

    cut = _lowest(dense.abs(), sparsity.share, sparsity.group)
    sparse = dense.masked_fill(cut, 0)  # the paper's D
    dual = torch.zeros_like(dense)  # its V
    rho = 0.1
    for _ in range(_ADMM_ROUNDS):
        inverse = _inverse(correlations + rho * identity)
        previous_cut = cut
        for _ in range(_ADMM_STEPS_PER_ROUND):
            moved = torch.addmm(dual, (target - dual).add_(sparse, alpha=rho), inverse, beta=1 / rho)  # B + V / rho
            cut = _lowest(moved.abs(), sparsity.share, sparsity.group)
            sparse = moved * ~cut
            dual = moved.sub_(sparse).mul_(rho)  # V + rho (B - D)
        change = int((cut != previous_cut).count_nonzero()) / (cut.numel() * (1 - sparsity.share))
        if change < _ADMM_SETTLED:
            break
        rho *= _penalty_growth(change)
    return refit(sparse, ~cut, correlations, target, _REFIT_STEPS) / scales


SOLVERS: dict[SolverName, Callable[[Tensor, Tensor, Sparsity], Tensor]] = {
    "wanda": wanda,
    "sparsegpt": sparsegpt,
    "alps": alps,
}


def refit(start: Tensor, kept: Tensor, moments: Tensor, target: Tensor, steps: int) -> Tensor:
    """Take conjugate-gradient steps towards W C = target on the `kept` entries. Each row is a problem of its own."""
    weights = start.clone()
    tiny = torch.finfo(start.dtype).tiny
    residual = (target - weights @ moments) * kept
    direction = residual
    norm = residual.square().sum(1, keepdim=True)
    for _ in range(steps):
        image = (direction @ moments) * kept
        step = norm / (direction * image).sum(1, keepdim=True).clamp(min=tiny)
        weights += step * direction
        residual = residual - step * image
        previous_norm = norm
        norm = residual.square().sum(1, keepdim=True)
        direction = residual + norm / previous_norm.clamp(min=tiny) * direction
    return weights


def reconstruction_error(dense: Tensor, sparse: Tensor, moments: Tensor) -> float:
    """Compute |(W - W')X|^2 / |WX|^2, where C is of the inputs X."""

    def squared_output(weights: Tensor) -> float:
        return float(((weights @ moments) * weights).sum())

    whole = squared_output(dense)
    return max(squared_output(dense - sparse), 0.0) / whole if whole > 0 else 0.0


def _penalty_growth(change: float) -> float:
    """How fast ADMM's rho rises: the faster, the larger the share of the kept weights that has just changed."""
    if change > 0.1:
        return 1.3
    return 1.2 if change > 0.005 else 1.1


def _lowest(scores: Tensor, share: float, group: int) -> Tensor:
    """Mark exactly that share of each run of `group` entries in a row, or of all entries if `group` is 0."""
    runs = scores.reshape(-1, group or scores.numel())
    count = round(runs.shape[1] * share)
    if count and not group and scores.is_cpu:  # numpy selects many times faster than torch does there
        marked = scores <= float(numpy.partition(runs[0].numpy(), count - 1)[count - 1])
        if marked.count_nonzero() == count:  # otherwise there are ties
            return marked
    indices = runs.topk(count, largest=False, sorted=False).indices
    return torch.zeros_like(runs, dtype=torch.bool).scatter_(1, indices, True).reshape(scores.shape)


def _damped(moments: Tensor) -> Tensor:
    damped = moments.clone()
    damped.diagonal().add_(DAMPING * moments.diagonal().mean())
    return damped


def _inverse(matrix: Tensor) -> Tensor:
    return torch.cholesky_inverse(torch.linalg.cholesky(matrix))
