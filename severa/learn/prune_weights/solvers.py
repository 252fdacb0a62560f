"""Wanda, SparseGPT and ALPS. Each prunes one linear layer, given its weights W (outputs x inputs) and C = sum w x x^T.

None of them knows how the tokens were weighted, and none changes its arguments.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy
import torch
from torch import Tensor

from severa.learn.prune_weights.settings import Solver, Sparsity

DAMPING = 0.01
_COLUMNS = 128
_ADMM_STEPS, _REFIT_STEPS = 300, 10
_SETTLED = 0.0003


def wanda(weights: Tensor, moments: Tensor, sparsity: Sparsity) -> Tensor:
    scores = weights.abs() * moments.diagonal().sqrt()
    return weights.masked_fill(_lowest(scores, sparsity.share, sparsity.group or weights.shape[1]), 0)


def sparsegpt(weights: Tensor, moments: Tensor, sparsity: Sparsity) -> Tensor:
    dead = moments.diagonal() == 0
    inverse = _inverse(_damped(moments + torch.diag(dead.to(moments.dtype))))
    factor = torch.linalg.cholesky(inverse, upper=True)
    # Transposed, so that each column of W lies together in memory.
    columns, scales = weights.masked_fill(dead, 0).T.contiguous(), factor.diagonal()[:, None]
    for start in range(0, len(columns), _COLUMNS):
        end = min(start + _COLUMNS, len(columns))
        errors, span = torch.empty_like(columns[start:end]), sparsity.group or _COLUMNS
        for j in range(start, end):
            if j % span == 0:
                scores = (columns[j : j + span] / scales[j : j + span]).square()
                cut = _lowest(scores.T, sparsity.share, sparsity.group).T
            removed = columns[j] * cut[j % span]
            errors[j - start] = removed / scales[j]
            columns[j] -= removed
            columns[j + 1 : end].addr_(factor[j, j + 1 : end], errors[j - start], alpha=-1)
        columns[end:].addmm_(factor[start:end, end:].T, errors, alpha=-1)
    return columns.T.contiguous()


def alps(weights: Tensor, moments: Tensor, sparsity: Sparsity) -> Tensor:
    damped = _damped(moments)
    scales = damped.diagonal().sqrt()
    unit, dense = damped / scales / scales[:, None], weights * scales
    target, identity = dense @ unit, torch.eye(len(unit), dtype=unit.dtype, device=unit.device)
    cut = _lowest(dense.abs(), sparsity.share, sparsity.group)
    sparse, dual, rho = dense.masked_fill(cut, 0), torch.zeros_like(dense), 0.1
    for _ in range(_ADMM_STEPS // 3):
        inverse, earlier = _inverse(unit + rho * identity), cut
        for _ in range(3):
            moved = torch.addmm(dual, (target - dual).add_(sparse, alpha=rho), inverse, beta=1 / rho)  # B + V / rho
            cut = _lowest(moved.abs(), sparsity.share, sparsity.group)
            sparse = moved * ~cut
            dual = moved.sub_(sparse).mul_(rho)  # V + rho (B - D)
        change = int((cut != earlier).count_nonzero()) / (cut.numel() * (1 - sparsity.share))
        if change < _SETTLED:
            break
        rho *= 1.3 if change > 0.1 else 1.2 if change > 0.005 else 1.1
    return refit(sparse, ~cut, unit, target, _REFIT_STEPS) / scales


SOLVERS: dict[Solver, Callable[[Tensor, Tensor, Sparsity], Tensor]] = {
    "wanda": wanda,
    "sparsegpt": sparsegpt,
    "alps": alps,
}


def refit(start: Tensor, kept: Tensor, moments: Tensor, target: Tensor, steps: int) -> Tensor:
    """Conjugate gradients towards W C = target on the kept entries. Each row is a problem of its own."""
    found, tiny = start.clone(), torch.finfo(start.dtype).tiny
    direction = residual = (target - found @ moments) * kept
    size = residual.square().sum(1, keepdim=True)
    for _ in range(steps):
        image = (direction @ moments) * kept
        step = size / (direction * image).sum(1, keepdim=True).clamp(min=tiny)
        found += step * direction
        residual = residual - step * image
        size, earlier = residual.square().sum(1, keepdim=True), size
        direction = residual + size / earlier.clamp(min=tiny) * direction
    return found


def reconstruction_error(dense: Tensor, sparse: Tensor, moments: Tensor) -> float:
    """|(W - W')X|^2 / |WX|^2, where C is of the inputs X."""
    lost, whole = (float(((part @ moments) * part).sum()) for part in (dense - sparse, dense))
    return max(lost, 0.0) / whole if whole > 0 else 0.0


def _lowest(scores: Tensor, share: float, group: int) -> Tensor:
    """Marks exactly that share of each run of `group` entries in a row, or of all entries if `group` is 0."""
    runs = scores.reshape(-1, group or scores.numel())
    count = round(runs.shape[1] * share)
    if count and not group and scores.is_cpu:  # numpy selects many times faster than torch does there
        marked = scores <= float(numpy.partition(runs[0].numpy(), count - 1)[count - 1])
        if marked.count_nonzero() == count:
            return marked
    places = runs.topk(count, largest=False, sorted=False).indices
    return torch.zeros_like(runs, dtype=torch.bool).scatter_(1, places, True).reshape(scores.shape)


def _damped(moments: Tensor) -> Tensor:
    damped = moments.clone()
    damped.diagonal().add_(DAMPING * moments.diagonal().mean())
    return damped


def _inverse(matrix: Tensor) -> Tensor:
    return torch.cholesky_inverse(torch.linalg.cholesky(matrix))
