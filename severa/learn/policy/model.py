"""The policy: a base model with its adapters. It generates, gives log-probabilities, and saves what it has learnt."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from llguidance import LLMatcher
from peft import LoraConfig, get_peft_model_state_dict
from safetensors.torch import save_file
from transformers.pytorch_utils import Conv1D
from transformers.utils import logging as transformers_logging

from severa.errors import ModelError, UsageError
from severa.learn.policy.settings import LoraSettings, Precision, RolloutSettings
from severa.learn.policy.sites import AdapterPlan
from severa.models.chat import Completion, Prompt
from severa.models.local.adapters import ADAPTER_WEIGHTS, Adapter
from severa.models.local.chat import require_installed
from severa.models.local.decoding import forced_token, mask_logits
from severa.models.local.engine import InferenceEngine
from severa.models.local.sequences import SamplingParameters, Tokens, TokenSequence
from severa.models.secrets import scrub
from severa.precision import fastest_type
from severa.runtime.model import describe_error

if TYPE_CHECKING:
    from severa.learn.policy.vllm_sampler import VllmSampler

AdapterWeights = Mapping[str, torch.Tensor]

UNTEMPERED = SamplingParameters(temperature=1.0)
"""The model's own distribution, under which text that it did not sample is scored."""

_MAX_LOGIT_ROWS = 1_024
"""The most positions in one micro-batch for which the output layer is run, unless one completion has more."""
_LOWEST_LOGPROB = -1e4
"""Stands for the -inf of a masked token in an entropy, where 0 * -inf would not be a number."""


class Policy:
    """A local model that answers an agent's call sites, each with its adapter, and returns the tokens too."""

    def __init__(self, plan: AdapterPlan, engine: InferenceEngine, tuned: Sequence[str]) -> None:
        self.plan = plan
        self.engine = engine
        self.tuned = tuned
        """The adapters whose samples are explored and kept."""
        self.methods = sorted(set(plan.methods.values()))
        """The model methods that it answers."""
        self._vllm: VllmSampler | None = None

    def generate(
        self, requests: Sequence[tuple[Prompt, int, str]], sampling: SamplingParameters | None
    ) -> list[Completion]:
        """Complete a batch of requests, each a prompt, a seed and a call site. Each completion has its `tokens`.

        A tuned adapter is sampled with `sampling`, if that is given, and any other as at inference.
        """
        encoded: dict[tuple[object, ...], TokenSequence] = {}  # a group's rollouts mostly ask the same
        sequences = []
        for prompt, seed, site in requests:
            key = (site, prompt.messages)
            if key not in encoded:
                encoded[key] = self.engine.encode(prompt, seed, self.plan.adapters.get(site))
            sequence = replace(encoded[key], seed=seed, written=[])
            if sampling and sequence.adapter in self.tuned:
                sequence = sequence.with_sampling(sampling)
            sequences.append(sequence)
        model = self.engine.peft_model or self.engine.model
        if model.training:
            model.eval()
        (self._vllm or self.engine).generate(sequences)
        return [replace(self.engine.completion(sequence), tokens=sequence) for sequence in sequences]

    def teacher_force(self, prompt: Prompt, site: str, text: str, reasoning: str = "") -> TokenSequence | None:
        """The sequence in which the model replies with this text, after this reasoning. None if it has no room."""
        sequence = self.engine.encode(prompt, 0, self.plan.adapters.get(site))
        written = self.encode_reply(sequence, text, reasoning)
        if len(written) > sequence.limit:
            return None
        return replace(sequence.with_sampling(UNTEMPERED), written=written, ended=True)

    def encode_reply(self, sequence: TokenSequence, text: str, reasoning: str) -> list[int]:
        """The tokens of another reply to the sequence's prompt."""
        return [*self.engine.reasoning.encode(reasoning, text, sequence.opened), self.engine.eos_tokens[0]]

    def clear_cache(self) -> None:
        """Drop the KV cache."""
        self.engine.clear_cache()
        if self._vllm:
            self._vllm.clear_cache()


class _Choice(NamedTuple):
    """A written token that the model chose, as opposed to one that its grammar forced."""

    position: int
    allowed: bytes | None
    """The grammar's mask over the vocabulary there."""


class TrainablePolicy(Policy):
    """A policy whose LoRA adapters learn. `batch_tokens` limits the distinct tokens in one forward pass."""

    def __init__(
        self,
        plan: AdapterPlan,
        lora: LoraSettings,
        rollouts: RolloutSettings,
        *,
        device: torch.device,
        precision: Precision,
        batch_tokens: int,
        seed: int,
    ) -> None:
        self.dtype = {"bf16": torch.bfloat16, "fp32": torch.float32}.get(precision) or fastest_type(device)
        self._batch_tokens = batch_tokens
        with loading_errors(plan):
            engine = load_engine(plan, device, self.dtype)
        super().__init__(plan, engine, plan.tuned)

        # A new adapter starts from random weights, which must be the same in every process.
        torch.manual_seed(seed)
        for name in plan.tuned:
            if name not in plan.saved:
                engine.add_adapter(name, _lora_config(lora, engine.model))
        self.model = engine.peft_model
        self.parameters = _unfreeze(self.model, plan.tuned)
        """For each tuned adapter, its parameters by name."""

        if _uses_vllm(rollouts, device):
            require_installed('`vllm = "on"`', "vllm")
            from severa.learn.policy.vllm_sampler import VllmSampler

            self._vllm = VllmSampler(plan.location, engine, self.export, rollouts.vllm_memory)

    def __str__(self) -> str:
        size = sum(parameter.numel() for parameter in self.trainable_parameters().values())
        noun = "adapters" if len(self.tuned) > 1 else "adapter"
        precision = "bf16" if self.dtype == torch.bfloat16 else "fp32"
        text = f"{len(self.tuned)} {noun} ({size:,} weights) on {self.plan.base}"
        text += f", in {precision} on {self.engine.device.type}"
        return f"{text}, with vLLM" if self._vllm else text

    # Log-probabilities

    def token_logprobs(
        self, sequences: Sequence[TokenSequence], adapter: str | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Each written token's log-probability, and the entropy there, as (sequences, tokens) padded with zeros.

        They are of the distribution that the token was drawn from: at its temperature, and among those that its
        grammar allowed. A token that the grammar forced was certain, and the output layer is not run for it.
        """
        width = max(len(sequence.written) for sequence in sequences)
        zeros = torch.zeros(len(sequences), width, device=self.engine.device)

        # 1. Find the tokens that the model chose. The logits that predict one are those at the position before it.
        all_choices: list[tuple[int, _Choice]] = []
        inputs = []
        logit_positions = []
        for row, sequence in enumerate(sequences):
            choices = list(self._choices(sequence))
            if choices:
                all_choices += [(row, choice) for choice in choices]
                inputs.append(sequence.prompt + sequence.written)
                logit_positions.append([len(sequence.prompt) + choice.position - 1 for choice in choices])
        if not all_choices:
            return zeros, zeros

        # 2. One forward pass. `logits` is (distinct positions, vocabulary), and `sources` has each choice's row of it.
        logits, sources = self.engine.forward_pass(adapter).score(inputs, logit_positions)
        # Sequences that share a prefix share its logits, and so its distributions, each of which is computed once.
        distributions: dict[tuple[int, bytes | None], int] = {}
        indices = []
        for (row, choice), source in zip(all_choices, sources, strict=True):
            distribution = distributions.setdefault((source, choice.allowed), len(distributions))
            token = sequences[row].written[choice.position]
            indices.append([row, choice.position, distribution, token])

        # 3. log p = log softmax(masked logits / temperature), and H = -sum p log p.
        logit_rows = logits.unbind()
        masked = torch.stack([mask_logits(logit_rows[source], allowed) for source, allowed in distributions])
        temperature = sequences[0].sampling.temperature  # the same throughout a batch
        logprobs = (masked.float() / temperature).log_softmax(1)  # (distributions, vocabulary)
        with torch.no_grad():
            entropies = -(logprobs.exp() * logprobs.clamp(min=_LOWEST_LOGPROB)).sum(1)  # (distributions,)

        # 4. Scatter each choice's values to its token's place. These four tensors are all (choices,).
        rows, positions, distribution_ids, tokens = torch.tensor(indices, device=zeros.device).unbind(1)
        return (
            zeros.index_put((rows, positions), logprobs[distribution_ids, tokens]),
            zeros.index_put((rows, positions), entropies[distribution_ids]),
        )

    def sequence_logprobs(self, sequences: Sequence[TokenSequence]) -> list[float]:
        """The log-probability of each sequence's completion."""
        totals: dict[int, float] = {}
        with torch.no_grad():
            for batch in self.micro_batches(sequences):
                members = [sequences[index] for index in batch]
                logprobs, _ = self.token_logprobs(members, members[0].adapter)
                totals |= zip(batch, logprobs.sum(1).tolist(), strict=True)
        return [totals[index] for index in range(len(sequences))]

    def cross_logprobs(
        self,
        prompts: Sequence[Tokens],
        completions: Sequence[Tokens],
        adapter: str | None = None,
        grammars: Mapping[tuple[int, ...], str | None] | None = None,
    ) -> list[list[float]]:
        """For each completion, its log-probability after each prompt, under its grammar if it has one."""
        sequences = []
        for completion in completions:
            grammar = grammars.get(tuple(completion)) if grammars else None
            for prompt in prompts:
                sequence = TokenSequence(
                    prompt=list(prompt),
                    limit=len(completion),
                    seed=0,
                    sampling=UNTEMPERED,
                    grammar=grammar,
                    adapter=adapter,
                    written=list(completion),
                )
                sequences.append(sequence)
        totals = self.sequence_logprobs(sequences)
        return [totals[row * len(prompts) : (row + 1) * len(prompts)] for row in range(len(completions))]

    def micro_batches(self, sequences: Sequence[TokenSequence]) -> list[list[int]]:
        """The sequences' indices, in batches that have one adapter, and whose activations and logits fit in memory."""
        batches: list[list[int]] = []
        for adapter in dict.fromkeys(sequence.adapter for sequence in sequences):
            indices = [index for index, sequence in enumerate(sequences) if sequence.adapter == adapter]
            tokens = [sequences[index].prompt + sequences[index].written for index in indices]
            for batch in self.engine.batches(tokens, self._batch_tokens):
                batches += _split_by_logits(sequences, [indices[place] for place in batch])
        return batches

    def _choices(self, sequence: TokenSequence) -> Iterator[_Choice]:
        """Replay the sequence's grammar over its completion, to find where the model had a choice of tokens."""
        matcher = LLMatcher(self.engine.vocabulary, sequence.grammar, log_level=0) if sequence.grammar else None
        for position, token in enumerate(sequence.written):
            allowed = matcher.compute_logit_bias() if matcher else None
            if allowed and not allowed[token]:  # a teacher's text need not follow the grammar
                matcher = allowed = None
            if forced_token(allowed) is None:
                yield _Choice(position, allowed)
            if matcher and not matcher.is_stopped():
                matcher.consume_token(token)

    # Weights

    def trainable_parameters(self) -> dict[str, torch.Tensor]:
        """The parameters of all tuned adapters, by name."""
        parameters: dict[str, torch.Tensor] = {}
        for of_adapter in self.parameters.values():
            parameters |= of_adapter
        return parameters

    def copy_weights(self) -> dict[str, torch.Tensor]:
        """A copy of the tuned adapters' weights, in main memory."""
        return {name: parameter.detach().cpu().clone() for name, parameter in self.trainable_parameters().items()}

    def load_weights(self, weights: AdapterWeights) -> None:
        """Set the tuned adapters' weights."""
        with torch.no_grad():
            for name, parameter in self.trainable_parameters().items():
                parameter.copy_(weights[name])

    @contextmanager
    def using_weights(self, weights: AdapterWeights) -> Iterator[None]:
        """Use other weights, such as a reference policy's, for the length of a block."""
        current = self.copy_weights()
        self.load_weights(weights)
        try:
            yield
        finally:
            self.load_weights(current)

    def export(self, folder: Path) -> dict[str, Adapter]:
        """Write every adapter in peft's layout. Returns them by site."""
        plan = self.plan
        for name in dict.fromkeys(plan.adapters.values()):
            self.model.peft_config[name].save_pretrained(folder / name)
            tensors = get_peft_model_state_dict(self.model, adapter_name=name, save_embedding_layers=False)
            save_file(tensors, folder / name / ADAPTER_WEIGHTS, {"format": "pt"})
        return {site: Adapter(plan.methods[site], plan.base, folder / name) for site, name in plan.adapters.items()}


def load_engine(plan: AdapterPlan, device: torch.device, dtype: torch.dtype) -> InferenceEngine:
    """Load the plan's base model, and the adapters that it already has."""
    engine = InferenceEngine(plan.location, device, dtype)
    for name, folder in plan.saved.items():
        engine.add_adapter(name, folder)
    return engine


@contextmanager
def loading_errors(plan: AdapterPlan) -> Iterator[None]:
    """Report whatever the libraries raise while they load a model as a `ModelError`, with no secret in it."""
    try:
        yield
    except Exception as error:
        raise ModelError(f"`{plan.base}` cannot be run: {scrub(describe_error(error))}") from None


@contextmanager
def quiet() -> Iterator[None]:
    """Keep transformers' progress bars and advice from burying severa's own progress."""
    verbosity = transformers_logging.get_verbosity()
    had_bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if had_bars:
            transformers_logging.enable_progress_bar()


def _uses_vllm(settings: RolloutSettings, device: torch.device) -> bool:
    if settings.vllm == "auto":
        return device.type == "cuda" and find_spec("vllm") is not None
    return settings.vllm == "on"


def _unfreeze(model: Any, adapters: Sequence[str]) -> dict[str, dict[str, torch.Tensor]]:
    """Make these adapters' parameters trainable, and no others. Returns them by adapter and name."""
    trainable: dict[str, dict[str, torch.Tensor]] = {adapter: {} for adapter in adapters}
    for name, parameter in model.named_parameters():
        owners = [adapter for adapter in adapters if f".{adapter}." in name]
        parameter.requires_grad_(bool(owners))
        for adapter in owners:
            trainable[adapter][name] = parameter
    return trainable


def _split_by_logits(sequences: Sequence[TokenSequence], indices: Sequence[int]) -> list[list[int]]:
    """Split a batch so that each part has few enough rows of logits, which are as wide as the vocabulary."""
    parts: list[list[int]] = []
    room = 0
    previous = None
    for index in indices:
        sequence = sequences[index]
        tokens = (sequence.prompt, sequence.written)
        cost = 0 if tokens == previous else len(sequence.written)  # a duplicate shares its logits
        if cost > max(room, 0):
            parts.append([])
            room = _MAX_LOGIT_ROWS
        parts[-1].append(index)
        room -= cost
        previous = tokens
    return parts


def _lora_config(settings: LoraSettings, model: Any) -> LoraConfig:
    """Configure a new adapter. It names its modules in full, as they are in the bare model."""
    layer_count = model.config.get_text_config().num_hidden_layers
    first_layer = layer_count - (settings.last_layers or layer_count)
    output_layer = model.get_output_embeddings()
    known: set[str] = set()
    targets = []
    for path, module in model.named_modules():
        parts = path.removesuffix(".base_layer").split(".")  # an earlier adapter may have wrapped the module
        # The first number in a path such as `model.layers.7.mlp.up_proj` is that of its layer.
        layer = next((int(part) for part in parts if part.isdigit()), None)
        is_linear = isinstance(module, torch.nn.Linear | Conv1D)
        if not is_linear or module is output_layer or layer is None or "lora_" in path:
            continue
        known.add(parts[-1])
        if layer >= first_layer and (not settings.modules or parts[-1] in settings.modules):
            targets.append(".".join(parts))

    unknown = [name for name in settings.modules if name not in known]
    if unknown:
        raise UsageError(
            f"`lora.modules` names `{unknown[0]}`, which the model does not have\n"
            f"  help: it has {', '.join(f'`{name}`' for name in sorted(known))}"
        )
    return LoraConfig(r=settings.rank, lora_alpha=settings.alpha, target_modules=targets, task_type="CAUSAL_LM")
