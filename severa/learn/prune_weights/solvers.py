"""Wanda, SparseGPT and ALPS. Each prunes one linear layer, given its weights W (outputs x inputs) and C = sum w x x^T.

C (inputs x inputs) is the second moment of the layer's inputs x, each token with its weight w. The pruned weights W'
should keep the reconstruction error small: sum w |(W - W') x|^2 = trace((W - W') C (W - W')^T). So C is that error's
Hessian, up to a factor. No solver knows how the tokens were weighted, and none changes its arguments.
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
"""How many columns SparseGPT prunes before it updates all the later ones."""
_ADMM_ROUNDS = 100
_ADMM_STEPS_PER_ROUND = 3
"""The penalty rho is fixed for a round, so that one matrix inverse serves all its steps."""
_ADMM_INITIAL_RHO = 0.1
_ADMM_SETTLED = 0.0003
"""ADMM stops when a round changes the mask in fewer entries than this share of the kept weights."""
_REFIT_STEPS = 10


def wanda(weights: Tensor, moments: Tensor, sparsity: Sparsity) -> Tensor:
    """Zero the weights of each row that are smallest times their input's norm. The others stay as they are."""
    input_norms = moments.diagonal().sqrt()  # (inputs,)
    scores = weights.abs() * input_norms  # S_ij = |W_ij| |X_j|
    compared_together = sparsity.group or weights.shape[1]
    cut = _lowest(scores, sparsity.share, compared_together)
    return weights.masked_fill(cut, 0)


def sparsegpt(weights: Tensor, moments: Tensor, sparsity: Sparsity) -> Tensor:
    """Zero the cheapest weights column by column, and update the later columns to make up for each cut.

    This is the Optimal Brain Surgeon (OBS) update. With H the Hessian of the columns that are left, cutting the weight
    w_j costs w_j^2 / [H^-1]_jj, and the rest of its row moves by -w_j [H^-1]_j: / [H^-1]_jj.
    """
    # An input that is always 0 would make C singular. Its weights have no effect, so they are cut first.
    dead_inputs = moments.diagonal() == 0
    hessian = _damped(moments + torch.diag(dead_inputs.to(moments.dtype)))
    # One factorisation serves every column: row j of the factor U is [H^-1]_j: / sqrt([H^-1]_jj) for columns j on.
    factor = torch.linalg.cholesky(_inverse(hessian), upper=True)  # (inputs, inputs)
    scales = factor.diagonal()[:, None]  # (inputs, 1)
    # Transposed, so that each column of W lies together in memory.
    columns = weights.masked_fill(dead_inputs, 0).T.contiguous()  # (inputs, outputs)
    span = sparsity.group or _BLOCK_COLUMNS  # how many columns' zeros are chosen at once

    for start in range(0, len(columns), _BLOCK_COLUMNS):
        end = min(start + _BLOCK_COLUMNS, len(columns))
        errors = torch.empty_like(columns[start:end])  # (block's columns, outputs)
        for j in range(start, end):
            if j % span == 0:
                # The mask is chosen as late as possible, from weights that have had all the earlier updates.
                costs = (columns[j : j + span] / scales[j : j + span]).square()
                cut = _lowest(costs.T, sparsity.share, sparsity.group).T  # (span, outputs)
            removed = columns[j] * cut[j % span]
            errors[j - start] = removed / scales[j]
            columns[j] -= removed
            # The OBS update of the rest of the block: less the outer product of U's row and the errors.
            columns[j + 1 : end].addr_(factor[j, j + 1 : end], errors[j - start], alpha=-1)
        # The columns after the block are updated once for all of it, which is faster.
        columns[end:].addmm_(factor[start:end, end:].T, errors, alpha=-1)
    return columns.T.contiguous()


def alps(weights: Tensor, moments: Tensor, sparsity: Sparsity) -> Tensor:
    """Choose the zeros over the whole layer by ADMM, and then refit the other weights.

    ADMM splits the problem between two matrices that are to become equal: B, which is free and has a low error, and D,
    which is sparse. V is the dual variable of B = D, and rho the penalty on their difference. All are shaped like W.
    """
    # The inputs are rescaled so that C has a unit diagonal. Then the sizes of weights can be compared across inputs.
    damped = _damped(moments)
    scales = damped.diagonal().sqrt()  # (inputs,)
    correlations = damped / scales / scales[:, None]
    dense = weights * scales
    target = dense @ correlations  # W C
    identity = torch.eye(len(correlations), dtype=correlations.dtype, device=correlations.device)

    # Start from magnitude pruning.
    cut = _lowest(dense.abs(), sparsity.share, sparsity.group)
    sparse = dense.masked_fill(cut, 0)  # D
    dual = torch.zeros_like(dense)  # V
    rho = _ADMM_INITIAL_RHO
    kept_count = cut.numel() * (1 - sparsity.share)
    for _ in range(_ADMM_ROUNDS):
        inverse = _inverse(correlations + rho * identity)
        previous_cut = cut
        for _ in range(_ADMM_STEPS_PER_ROUND):
            # B = (W C - V + rho D) (C + rho I)^-1. Only B + V / rho is needed, which one fused product gives.
            right_side = (target - dual).add_(sparse, alpha=rho)
            shifted = torch.addmm(dual, right_side, inverse, beta=1 / rho)
            # D = the projection of B + V / rho on to the sparse matrices.
            cut = _lowest(shifted.abs(), sparsity.share, sparsity.group)
            sparse = shifted * ~cut
            # V = V + rho (B - D)
            dual = shifted.sub_(sparse).mul_(rho)
        change = int((cut != previous_cut).count_nonzero()) / kept_count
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
    weights = start.clone()  # (outputs, inputs), as are the residual r and the direction p
    tiny = torch.finfo(start.dtype).tiny  # a row that is already solved would divide 0 by 0
    residual = (target - weights @ moments) * kept
    direction = residual
    squared_norm = residual.square().sum(1, keepdim=True)  # (outputs, 1)
    for _ in range(steps):
        # An exact line search: alpha = r.r / p.Cp
        product = (direction @ moments) * kept
        curvature = (direction * product).sum(1, keepdim=True)
        alpha = squared_norm / curvature.clamp(min=tiny)
        weights += alpha * direction
        residual = residual - alpha * product

        # The next direction is conjugate to the earlier ones: beta = r'.r' / r.r
        previous_norm = squared_norm
        squared_norm = residual.square().sum(1, keepdim=True)
        beta = squared_norm / previous_norm.clamp(min=tiny)
        direction = residual + beta * direction
    return weights


def reconstruction_error(dense: Tensor, sparse: Tensor, moments: Tensor) -> float:
    """Compute |(W - W')X|^2 / |WX|^2, where C is of the inputs X."""

    def squared_output(weights: Tensor) -> float:
        return float(((weights @ moments) * weights).sum())  # |WX|^2 = trace(W C W^T)

    whole = squared_output(dense)
    error = max(squared_output(dense - sparse), 0.0)  # rounding can take it below 0
    return error / whole if whole > 0 else 0.0


def _penalty_growth(change: float) -> float:
    """How fast ADMM's rho rises: the faster, the larger the share of the kept weights that has just changed."""
    if change > 0.1:
        return 1.3
    return 1.2 if change > 0.005 else 1.1


def _lowest(scores: Tensor, share: float, group: int) -> Tensor:
    """A mask of the lowest scores: exactly that share of each `group` neighbours in a row, or of all if that is 0."""
    groups = scores.reshape(-1, group or scores.numel())  # (groups, entries in each)
    count = round(groups.shape[1] * share)
    if count and not group and scores.is_cpu:  # numpy selects many times faster than torch does there
        threshold = numpy.partition(groups[0].numpy(), count - 1)[count - 1]
        mask = scores <= float(threshold)
        if mask.count_nonzero() == count:  # otherwise there are ties
            return mask
    indices = groups.topk(count, largest=False, sorted=False).indices
    mask = torch.zeros_like(groups, dtype=torch.bool).scatter_(1, indices, True)
    return mask.reshape(scores.shape)


def _damped(moments: Tensor) -> Tensor:
    damped = moments.clone()
    damped.diagonal().add_(DAMPING * moments.diagonal().mean())
    return damped


def _inverse(matrix: Tensor) -> Tensor:
    """Invert a symmetric positive-definite matrix."""
    return torch.cholesky_inverse(torch.linalg.cholesky(matrix))
