"""The solvers against references that share no code with them."""

import itertools

import numpy as np
import pytest

from severa.learn.prune_weights.settings import Sparsity

torch = pytest.importorskip("torch", reason="pruning weights needs `tools/install --train`")

from severa.learn.prune_weights.solvers import SOLVERS, alps, reconstruction_error, refit, sparsegpt, wanda  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.torch]

HALF, TWO_OF_FOUR = Sparsity.read(0.5), Sparsity.read("2:4")


def layer(rows, columns, seed=0, tokens=400):
    """Weights, and inputs whose columns are correlated and of unequal size."""
    chance = np.random.default_rng(seed)
    mixing = np.eye(columns) + chance.normal(size=(columns, columns)) / columns**0.5
    inputs = chance.normal(size=(tokens, columns)) @ mixing * chance.uniform(0.3, 3, columns)
    return torch.tensor(chance.normal(size=(rows, columns))), torch.tensor(inputs)


def damped(moments):
    return moments.numpy() + 0.01 * moments.diagonal().mean().item() * np.eye(len(moments))


def least_squares(weights, inputs, kept):
    best = np.zeros(weights.shape)
    for row, mask, found in zip(weights.numpy(), kept.numpy(), best, strict=True):
        found[mask] = np.linalg.lstsq(inputs.numpy()[:, mask], inputs.numpy() @ row, rcond=None)[0]
    return torch.tensor(best)


def surgeon(weights, moments, span, choose):
    """Optimal Brain Surgeon a column at a time, inverting anew the Hessian of the columns that are left."""
    found, hessian = weights.numpy().copy(), damped(moments)
    inverses = [np.linalg.inv(hessian[j:, j:])[0] for j in range(len(hessian))]
    for j, inverse in enumerate(inverses):
        if j % span == 0:
            cut = choose(found[:, j : j + span] ** 2 / [one[0] for one in inverses[j : j + span]])
        found[:, j:] -= np.outer(found[:, j] * cut[:, j % span], inverse / inverse[0])
    return found


@pytest.mark.parametrize(
    ("sparsity", "span", "choose"),
    [
        (HALF, 128, lambda scores: scores < np.median(scores)),
        (TWO_OF_FOUR, 4, lambda scores: scores < np.median(scores, axis=1, keepdims=True)),
    ],
)
def test_sparsegpt_is_the_brain_surgeon_across_blocks_of_columns(sparsity, span, choose):
    weights, inputs = layer(6, 140)
    moments = inputs.T @ inputs
    np.testing.assert_allclose(
        sparsegpt(weights, moments, sparsity), surgeon(weights, moments, span, choose), atol=1e-8
    )


def test_wanda_keeps_each_rows_largest_products_unchanged():
    weights, inputs = layer(5, 20)
    scores = np.abs(weights.numpy()) * np.linalg.norm(inputs.numpy(), axis=0)
    expected = weights.numpy() * (scores >= np.sort(scores, axis=1)[:, [8]])
    np.testing.assert_array_equal(wanda(weights, inputs.T @ inputs, Sparsity.read("40%")), expected)


def test_refitting_reaches_the_least_squares_optimum_on_its_mask():
    weights, inputs = layer(6, 12)
    moments, kept = inputs.T @ inputs, weights.abs() > 0.6
    kept[0] = False
    found = refit(weights * kept, kept, moments, weights @ moments, 40)
    np.testing.assert_allclose(found, least_squares(weights, inputs, kept), atol=1e-7)


def test_alps_is_at_the_optimum_for_its_mask_and_near_the_best_of_all_masks():
    weights, inputs = layer(24, 8)
    moments = inputs.T @ inputs
    root = torch.tensor(np.linalg.cholesky(damped(moments)).T)
    found = alps(weights, moments, TWO_OF_FOUR)
    np.testing.assert_allclose(found, least_squares(weights, root, found != 0), atol=1e-6)
    fours = [mask for mask in itertools.product([False, True], repeat=4) if sum(mask) == 2]
    masks = [torch.tensor([left + right] * len(weights)) for left in fours for right in fours]
    losses = torch.stack([((weights - least_squares(weights, root, mask)) @ root.T).square().sum(1) for mask in masks])
    assert ((weights - found) @ root.T).square().sum() < 1.25 * losses.min(0).values.sum()


@pytest.mark.parametrize("sparsity", [HALF, TWO_OF_FOUR])
def test_each_solver_does_better_than_the_one_before(sparsity):
    weights, inputs = (part.float() for part in layer(32, 64))
    moments, errors = inputs.T @ inputs, []
    for solve in SOLVERS.values():
        found = solve(weights, moments, sparsity)
        errors.append(reconstruction_error(weights, found, moments))
        direct = ((weights - found) @ inputs.T).square().sum() / (weights @ inputs.T).square().sum()
        assert errors[-1] == pytest.approx(float(direct), rel=1e-3)
    assert errors[0] > errors[1] > errors[2]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("seed", range(4))
def test_the_sparsity_is_exact_and_the_arguments_are_left_alone(solver, seed):
    weights, inputs = (part.float() for part in layer(10, [20, 40, 160, 20][seed], seed, tokens=[3, 50][seed % 2]))
    moments, share = inputs.T @ inputs, [0.1, 0.4, 0.5, 0.9][seed]
    copies = weights.clone(), moments.clone()
    assert (SOLVERS[solver](weights, moments, Sparsity(share)) == 0).sum() == round(share * weights.numel())
    assert ((SOLVERS[solver](weights, moments, TWO_OF_FOUR) == 0).reshape(-1, 4).sum(1) == 2).all()
    assert torch.equal(weights, copies[0]) and torch.equal(moments, copies[1])


@pytest.mark.parametrize("solver", SOLVERS)
def test_ties_do_not_cut_more_than_was_asked(solver):
    assert (SOLVERS[solver](torch.ones(4, 8), torch.eye(8), HALF) == 0).sum() == 16


@pytest.mark.parametrize("solver", SOLVERS)
def test_dead_columns_go_first_and_cost_nothing(solver):
    weights, inputs = (part.float() for part in layer(6, 8))
    weights, inputs[:, ::2] = weights.sign() + weights / 10, 0
    for sparsity in (HALF, TWO_OF_FOUR):
        found = SOLVERS[solver](weights, inputs.T @ inputs, sparsity)
        torch.testing.assert_close(found, weights * torch.tensor([0, 1] * 4))
