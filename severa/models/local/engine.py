"""The inference engine: a transformers model with its tokenizer and its LoRA adapters.

A prompt goes through three steps: `encode` makes a `TokenSequence` of it, `generate` fills in the tokens of its reply,
and `completion` reads those as text. Training calls the steps itself, so that it keeps the tokens.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import huggingface_hub.constants
import llguidance.hf
import torch
from jinja2 import TemplateError
from transformers import AutoModelForCausalLM, AutoTokenizer

from severa.models.chat import CUT_OFF, OVERFULL, Completion, Prompt
from severa.models.local.batching import Batcher
from severa.models.local.constraints import ReasoningFormat, grammar_for
from severa.models.local.decoding import decode
from severa.models.local.forward import ForwardPass, TreeForward, choose_forward_pass
from severa.models.local.sequences import SamplingParameters, Tokens, TokenSequence
from severa.models.prompting.plain import alternating, without_system, without_tools
from severa.models.prompting.replies import OPEN
from severa.models.settings import reasoning_wanted
from severa.precision import default_device
from severa.runtime.trace import Usage

BATCH_PROMPTS = 16
"""How many calls of `complete`, made at the same time, are answered together."""
BATCH_TOKENS = 16_384
"""About how many prompt tokens one forward pass reads at most."""

_MIN_REPLY_TOKENS = 64
"""With less room than this for its reply, a prompt counts as too long."""
_DEFAULT_SAMPLING = {"temperature": 0.7, "top_k": 50, "top_p": 0.9}
"""For a model whose makers recommend nothing. A retry needs a sample that can differ."""
_GREEDY = SamplingParameters(temperature=1.0, top_k=1)

CompletionJob = tuple[Prompt, int, tuple[str, Path] | None]
"""A prompt, its seed, and the name and folder of the adapter that is to answer it."""


class InferenceEngine:
    """A loaded model, from a folder or a name on the hub.

    `complete` is safe to call from many threads. The other methods are for one.
    """

    def __init__(self, place: str, device: torch.device | None = None, dtype: torch.dtype | None = None) -> None:
        huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
        os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # which asks a service on the hub to do it
        self.device = device or default_device()
        usual_dtype = torch.float32 if self.device.type == "cpu" else "auto"  # many CPUs are slow at half precision
        self.model: Any = AutoModelForCausalLM.from_pretrained(
            place, dtype=dtype or usual_dtype, trust_remote_code=False
        )
        self.model.to(self.device).eval()
        self.peft_model: Any = None
        """The peft wrapper of `model`, once that has an adapter."""
        self.tokenizer: Any = AutoTokenizer.from_pretrained(place, trust_remote_code=False)

        config = self.model.config.get_text_config()
        self.context_length = getattr(config, "max_position_embeddings", None) or self.tokenizer.model_max_length
        self.eos_tokens = _eos_tokens(self.tokenizer, self.model.generation_config)
        self.sampling = _recommended_sampling(self.model.generation_config)
        self.vocabulary = llguidance.hf.from_tokenizer(
            self.tokenizer, n_vocab=max(config.vocab_size, len(self.tokenizer)), eos_token=self.eos_tokens
        )
        """The tokenizer, as llguidance needs it."""
        self.reasoning = ReasoningFormat(self.tokenizer, self.vocabulary)
        self._special_tokens = _special_token_pattern(self.tokenizer)

        self._forward_type = choose_forward_pass(self.model)
        self._forward_passes: dict[str | None, ForwardPass] = {}
        """By adapter, since each has a KV cache of its own."""
        self._adapter_layers: list[Any] = []
        self.complete = Batcher(self._complete_batch, BATCH_PROMPTS)

    # Prompts and replies

    def encode(self, prompt: Prompt, seed: int, adapter: str | None = None) -> TokenSequence:
        """Tokenize a prompt, which must have `max_tokens`, and settle how its reply is to be drawn."""
        assert prompt.max_tokens
        wanted = reasoning_wanted()
        text = self._render(without_tools(prompt), thinking=wanted is not False)
        has_template = bool(self.tokenizer.chat_template)
        opened = has_template and text.rstrip().endswith(OPEN)
        may_reason = self.reasoning.expected if wanted is None else wanted
        reasoning_rule = self.reasoning.grammar_rule(opened) if opened or may_reason else ""
        grammar = grammar_for(prompt, reasoning_rule)
        # A chat template writes its own special tokens.
        tokens = self.tokenizer(text, add_special_tokens=not has_template, verbose=False).input_ids

        room = self.context_length - len(tokens)
        limit = min(room, prompt.max_tokens)
        if room < min(_MIN_REPLY_TOKENS, prompt.max_tokens):
            limit = 0  # `completion` reports an overfull context
        return TokenSequence(tokens, limit, seed, self._sampling_for(prompt), grammar, adapter, opened=opened)

    def generate(self, sequences: Sequence[TokenSequence]) -> None:
        """Fill in the completions of those sequences that have room for one."""
        # One forward pass runs with one adapter.
        for adapter in dict.fromkeys(sequence.adapter for sequence in sequences):
            own = [sequence for sequence in sequences if sequence.adapter == adapter and sequence.limit]
            for batch in self.batches([sequence.prompt for sequence in own], BATCH_TOKENS):
                forward = self.forward_pass(adapter)
                # It is put back only after a success: an error or Ctrl-C would leave its KV cache half written.
                del self._forward_passes[adapter]
                with torch.inference_mode():
                    decode(forward, [own[position] for position in batch], self.vocabulary, self.eos_tokens)
                if isinstance(forward, TreeForward):  # a padded batch's KV cache is of no use to the next
                    self._forward_passes[adapter] = forward

    def completion(self, sequence: TokenSequence) -> Completion:
        """Read a generated sequence as text, or as the failure that it ended in."""
        if not sequence.limit:
            failure = f"{OVERFULL} (it has {len(sequence.prompt):,} tokens, of {self.context_length:,})"
            return Completion(failure=failure, final=True, transient=True)
        tokens = [token for token in sequence.written if token not in self.eos_tokens]
        reply = self.reasoning.decode(tokens, sequence.opened)
        usage = Usage(len(sequence.prompt), len(sequence.written), reply.reasoning_tokens)
        failure = ""
        if sequence.error:
            failure = f"the grammar of the result failed: {sequence.error}"
        elif not sequence.ended:
            failure = CUT_OFF
        return Completion(reply.answer, usage, failure, final=bool(failure), reasoning=reply.reasoning)

    def batches(self, sequences: Sequence[Tokens], max_tokens: int) -> list[list[int]]:
        """Group the sequences' positions into batches for which the model reads about `max_tokens` at most."""
        return self._forward_type.batches(sequences, max_tokens)

    # Adapters

    def add_adapter(self, name: str, source: Path | Any) -> None:
        """Load an adapter from a folder, or make a new one from a `LoraConfig`."""
        from peft import PeftModel, get_peft_model
        from peft.tuners.tuners_utils import BaseTunerLayer

        # peft has one call for a model's first adapter, which wraps it, and another for later ones.
        device = str(self.device)
        if isinstance(source, Path):
            if self.peft_model:
                self.peft_model.load_adapter(str(source), name, torch_device=device)
            else:
                self.peft_model = PeftModel.from_pretrained(self.model, str(source), name, torch_device=device)
        elif self.peft_model:
            self.peft_model.add_adapter(name, source)
        else:
            self.peft_model = get_peft_model(self.model, source, name)
        self.model.eval()
        self._adapter_layers = [module for module in self.model.modules() if isinstance(module, BaseTunerLayer)]

    def forward_pass(self, adapter: str | None) -> ForwardPass:
        """Turn on this adapter alone, or none, and return the forward pass that holds its KV cache."""
        for layer in self._adapter_layers:
            # peft's public `set_adapter` also freezes the other adapters, which may be in training together with this
            # one. It walks the whole model many times over too, which takes longer than a short reply.
            layer._active_adapter = [adapter] if adapter else []
        return self._forward_passes.setdefault(adapter, self._forward_type(self.model))

    def clear_cache(self) -> None:
        """Drop the KV caches, as is needed when weights have changed."""
        self._forward_passes.clear()

    def _complete_batch(self, jobs: list[CompletionJob]) -> list[Completion]:
        sequences = []
        for prompt, seed, adapter in jobs:
            adapter_name = None
            if adapter:
                adapter_name, folder = adapter
                if not self.peft_model or adapter_name not in self.peft_model.peft_config:
                    self.add_adapter(adapter_name, folder)
            sequences.append(self.encode(prompt, seed, adapter_name))
        self.generate(sequences)
        return [self.completion(sequence) for sequence in sequences]

    def _sampling_for(self, prompt: Prompt) -> SamplingParameters:
        """The model's usual parameters, with those that the prompt sets. A temperature or top-p of 0 is greedy."""
        chosen = {name: value for name, value in prompt.sampling.items() if name in _DEFAULT_SAMPLING}
        sampling = replace(self.sampling, **chosen)
        return sampling if sampling.temperature > 0 and sampling.top_p > 0 else _GREEDY

    def _render(self, prompt: Prompt, thinking: bool) -> str:
        """Lay the prompt out as text, by the model's chat template if it has one."""
        if not self.tokenizer.chat_template:
            turns = [f"{turn['role']}: {turn['content']}\n\n" for turn in self._turns(prompt)]
            return "".join(turns) + "assistant:"
        options = {"tokenize": False, "add_generation_prompt": True}
        if not thinking:
            options["enable_thinking"] = False
        try:
            return str(self.tokenizer.apply_chat_template(self._turns(prompt), **options))
        except TemplateError:  # some templates refuse a system message
            return str(self.tokenizer.apply_chat_template(self._turns(without_system(prompt)), **options))

    def _turns(self, prompt: Prompt) -> list[dict[str, str]]:
        return [{"role": turn.role, "content": self._escape(turn.text)} for turn in alternating(prompt.messages)]

    def _escape(self, text: str) -> str:
        """Break each special token with a space, so that a text cannot end its turn and forge another."""
        return self._special_tokens.sub(lambda token: f"{token[0][0]} {token[0][1:]}", text)


def _eos_tokens(tokenizer: Any, generation_config: Any) -> list[int]:
    """The tokens that end a reply, the tokenizer's own first."""
    configured = generation_config.eos_token_id
    if not isinstance(configured, list):
        configured = [configured]
    return [token for token in dict.fromkeys([tokenizer.eos_token_id, *configured]) if token is not None]


def _recommended_sampling(generation_config: Any) -> SamplingParameters:
    """What the model's makers recommend, if they recommend sampling, with our defaults for the rest."""
    settings: dict[str, Any] = dict(_DEFAULT_SAMPLING)
    if generation_config.do_sample:
        settings = {name: getattr(generation_config, name) or default for name, default in settings.items()}
    return SamplingParameters(**settings)


def _special_token_pattern(tokenizer: Any) -> re.Pattern[str]:
    special = [re.escape(token.content) for token in tokenizer.added_tokens_decoder.values() if token.special]
    return re.compile("|".join(special) or "(?!)")  # with none, a pattern that never matches
