"""Causal scores and statistics on real models, against plain transformers."""

import pytest

from severa.errors import UsageError
from severa.learn.prune_weights.calibration import CalibrationReply, token_weights
from severa.learn.prune_weights.settings import Sparsity, WeightPruningSettings
from tests.learn.rl import tiny

torch = pytest.importorskip("torch", reason="pruning weights needs `tools/install --train`")
transformers = pytest.importorskip("transformers")

from severa.learn.prune_weights import blocks  # noqa: E402
from severa.learn.prune_weights.causal import causal_scores  # noqa: E402
from severa.learn.prune_weights.solvers import reconstruction_error, sparsegpt, wanda  # noqa: E402
from severa.models.local.engine import InferenceEngine  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.torch]

HALF = Sparsity(0.5)
ARCHITECTURES = {
    "llama": {},
    "gpt2": {"bos_token_id": 256},
    "gemma2": {"sliding_window": 4},
}
SEQUENCES = [
    blocks.WeightedSequence([1, 2, 3, 4, 5, 6, 7, 8], [1, 1, 1, 2, 2, 3, 3, 1.5]),
    blocks.WeightedSequence([1, 2, 3, 9, 10], [1, 1, 1, 0.5, 0.1]),
    blocks.WeightedSequence(range(20, 50), [1.0] * 30),
]


@pytest.fixture(scope="module", params=ARCHITECTURES)
def folder(request, tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("model"), request.param, **ARCHITECTURES[request.param])


def plain(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)


def test_the_worked_example_of_statistics():
    total, inputs = torch.zeros(2, 2), torch.tensor([[1.0, 0], [0, 1], [1, 1]])
    blocks.MomentAccumulator(torch.tensor(token_weights([1, 2, 3], [0.2, 0.8, 0.3], True, WeightPruningSettings())))(
        total, None, (inputs,)
    )
    torch.testing.assert_close(total, torch.tensor([[3.056448, 1.423965], [1.423965, 3.367518]]))
    weights = torch.tensor([[1.0, 0.97]])
    assert (wanda(weights, total, HALF) == 0).tolist() == [[True, False]]
    assert (wanda(weights, inputs.T @ inputs, HALF) == 0).tolist() == [[False, True]]


def test_a_score_is_the_divergence_with_the_sentence_out_of_sight(folder):
    """The reference hides a sentence from later tokens alone, in a full mask that it gives to each block."""
    prompt, written, ends = [5, 6, 7], [10, 11, 12, 20, 21, 30, 31, 32, 40, 41], [3, 5, 8, 10]
    reference, size = plain(folder), 12

    def logs(tokens, start=0, end=0):
        seen = torch.ones(1, 1, size, size).tril().bool()
        seen[..., end:, start:end] = False
        full, near = (torch.where(part, 0, -1e30) for part in (seen, seen.triu(-3)))
        mask = {"full_attention": full, "sliding_attention": near} if reference.config.model_type == "gemma2" else full
        return reference(torch.tensor([tokens[:size]]), attention_mask=mask).logits[0].log_softmax(1)

    expected, tokens = [], prompt + written
    for start, end in [(3, 6), (6, 8), (8, 11)]:
        p, q = logs(tokens)[end:], logs(tokens, start, end)[end:]
        other = [*tokens[:start], *[99] * (end - start), *tokens[end:]]
        torch.testing.assert_close(logs(other, start, end)[end:], q)  # nothing of the sentence gets through
        expected.append(float(torch.nn.functional.kl_div(q, p, log_target=True, reduction="batchmean")))
    engine = InferenceEngine(str(folder))
    assert min(expected) > 1e-3
    assert causal_scores(engine, CalibrationReply(prompt, written, None), ends) == pytest.approx(
        [*expected, 0], abs=1e-5
    )
    assert causal_scores(engine, CalibrationReply(prompt, written, None), [10]) == [0]


def moments_of(model, layer, sequences):
    inputs = []
    with layer.register_forward_pre_hook(lambda layer, given: inputs.append(given[0][0])):
        for sequence in sequences:
            model(torch.tensor([list(sequence.tokens)]))
    weights = torch.tensor([weight for sequence in sequences for weight in sequence.weights])
    return torch.einsum("t,ti,tj->ij", weights, torch.cat(inputs), torch.cat(inputs))


def test_block_by_block_equals_running_the_whole_model_for_each_layer(folder, monkeypatch):
    monkeypatch.setattr(blocks, "_BATCH_TOKENS", 1)
    engine, dense, reference = InferenceEngine(str(folder)), plain(folder), plain(folder)
    done = list(blocks.prune_blocks(engine, SEQUENCES, SEQUENCES[1:2], "sparsegpt", HALF))
    assert len(done) == 2
    for block in done:
        found = [moments_of(reference, reference.get_submodule(layer.name), SEQUENCES) for layer in block]
        for layer, moments in zip(block, found, strict=True):
            weights = reference.get_parameter(f"{layer.name}.weight")
            weights = weights.T if dense.config.model_type == "gpt2" else weights
            sparse, unseen = (
                sparsegpt(weights, moments, HALF),
                moments_of(dense, dense.get_submodule(layer.name), SEQUENCES[1:2]),
            )
            assert layer.held_out_error == pytest.approx(reconstruction_error(weights, sparse, unseen), rel=1e-2)
            assert layer.zeros * 2 == layer.weights
            weights.copy_(sparse)
    torch.testing.assert_close(engine.model.state_dict(), reference.state_dict(), atol=1e-3, rtol=0)


def test_a_pattern_that_does_not_fit_a_layer_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"groups of 4, and `model.layers.0.mlp.down_proj` has 18"):
        blocks.check_prunable(plain(tiny.save_model(tmp_path, intermediate_size=18)), Sparsity.read("2:4"))


def test_a_model_from_the_hub_is_known_by_its_commit(tmp_path, monkeypatch):
    """Cached rollouts are kept under it, so that those of older weights are not used."""
    from huggingface_hub import constants

    from severa.learn.policy.sites import AdapterPlan
    from severa.learn.prune_weights.pipeline import FrozenPolicy

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--own--tiny"
    (repository / "refs").mkdir(parents=True)
    for commit in ("a" * 40, "b" * 40):
        tiny.save_model(repository / "snapshots" / commit)
        (repository / "refs" / "main").write_text(commit)
        assert FrozenPolicy(AdapterPlan("hf:own/tiny", {}, {}, (), {})).revision == commit
