"""A transformers model with its tokenizer and adapters: from prompts to rows of tokens, and from those to replies."""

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
from severa.models.local.decoding import decode
from severa.models.local.grammars import grammar_for
from severa.models.local.prefixes import batches
from severa.models.local.readers import Reader, TreeReader, prepare
from severa.models.local.sequences import SamplingParameters, TokenSequence
from severa.models.local.thoughts import Thoughts
from severa.models.prompting.plain import alternating, without_system, without_tools
from severa.models.prompting.replies import OPEN
from severa.models.settings import reasoning_wanted
from severa.runtime.trace import Usage

BATCH_ROWS = 16
BATCH_TOKENS = 16_384
_LEAST_ROOM = 64
_DRAWING = {"temperature": 0.7, "top_k": 50, "top_p": 0.9}
"""For a model whose makers recommend nothing. A retry needs a sample that can differ."""

Job = tuple[Prompt, int, tuple[str, Path] | None]
"""A prompt, its seed, and the name and folder of the adapter that is to answer it."""


class Engine:
    """`complete` is safe to call from many threads. The other methods are for one."""

    def __init__(self, place: str, device: torch.device | None = None, dtype: torch.dtype | None = None) -> None:
        huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
        os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # which asks a service on the hub to do it
        self.device = device or torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        usual = torch.float32 if self.device.type == "cpu" else "auto"  # many CPUs are slow at half precision
        self.model: Any = AutoModelForCausalLM.from_pretrained(place, dtype=dtype or usual, trust_remote_code=False)
        self.model.to(self.device).eval()
        self.adapted: Any = None
        """The peft wrapper of `model`, once that has an adapter."""
        self.tokenizer: Any = AutoTokenizer.from_pretrained(place, trust_remote_code=False)
        config, advice = self.model.config.get_text_config(), self.model.generation_config
        self.context = getattr(config, "max_position_embeddings", None) or self.tokenizer.model_max_length
        ends = advice.eos_token_id if isinstance(advice.eos_token_id, list) else [advice.eos_token_id]
        self.ends = [token for token in dict.fromkeys([self.tokenizer.eos_token_id, *ends]) if token is not None]
        advised: dict[str, Any] = {
            key: (advice.do_sample and getattr(advice, key)) or _DRAWING[key] for key in _DRAWING
        }
        self.drawing = SamplingParameters(**advised)
        self.vocabulary = llguidance.hf.from_tokenizer(
            self.tokenizer, n_vocab=max(config.vocab_size, len(self.tokenizer)), eos_token=self.ends
        )
        self.thoughts = Thoughts(self.tokenizer, self.vocabulary)
        marks = [re.escape(token.content) for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        self._marks = re.compile("|".join(marks) or "(?!)")
        self._reader_type = prepare(self.model)
        self._readers: dict[str | None, Reader] = {}
        self._tuned_layers: list[Any] = []
        self.complete = Batcher(self._complete_all, BATCH_ROWS)

    # Prompts and replies

    def row(self, prompt: Prompt, seed: int, adapter: str | None = None) -> TokenSequence:
        assert prompt.max_tokens
        wanted = reasoning_wanted()
        text = self._render(without_tools(prompt), thinking=wanted is not False)
        opened = bool(self.tokenizer.chat_template) and text.rstrip().endswith(OPEN)
        reasons = opened or (self.thoughts.expected if wanted is None else wanted)
        grammar = grammar_for(prompt, self.thoughts.rule(opened) if reasons else "")
        tokens = self.tokenizer(text, add_special_tokens=not self.tokenizer.chat_template, verbose=False).input_ids
        room = self.context - len(tokens)
        limit = min(room, prompt.max_tokens) if room >= min(_LEAST_ROOM, prompt.max_tokens) else 0
        drawing = replace(self.drawing, **{key: prompt.sampling[key] for key in prompt.sampling.keys() & _DRAWING})
        greedy = not (drawing.temperature > 0 and drawing.top_p > 0)
        return TokenSequence(
            tokens,
            limit,
            seed,
            SamplingParameters(1.0, top_k=1) if greedy else drawing,
            grammar,
            adapter,
            opened=opened,
        )

    def write(self, rows: Sequence[TokenSequence]) -> None:
        """Fill in the rows' replies."""
        for adapter in dict.fromkeys(row.adapter for row in rows):
            own = [row for row in rows if row.adapter == adapter and row.limit]
            for batch in self.batches([row.prompt for row in own], BATCH_TOKENS):
                reader = self.reader(adapter)
                del self._readers[adapter]  # after an error or Ctrl-C, what it remembers would be half written
                with torch.inference_mode():
                    decode(reader, [own[position] for position in batch], self.vocabulary, self.ends)
                if isinstance(reader, TreeReader):
                    self._readers[adapter] = reader

    def completion(self, row: TokenSequence) -> Completion:
        if not row.limit:
            failure = f"{OVERFULL} (it has {len(row.prompt):,} tokens, of {self.context:,})"
            return Completion(failure=failure, final=True, transient=True)
        words = [token for token in row.written if token not in self.ends]
        reasoning, text, thought = self.thoughts.read(words, row.opened)
        usage = Usage(len(row.prompt), len(row.written), thought)
        failure = f"the grammar of the result failed: {row.error}" if row.error else "" if row.ended else CUT_OFF
        return Completion(text, usage, failure, bool(failure), reasoning=reasoning)

    def batches(self, sequences: Sequence[Sequence[int]], tokens: int) -> list[list[int]]:
        """The positions of the sequences, in batches for which the model reads about `tokens` tokens at most."""
        if self._reader_type is TreeReader:
            return batches(sequences, tokens)
        order, found = sorted(range(len(sequences)), key=lambda position: -len(sequences[position])), []
        while order:
            size = max(1, tokens // len(sequences[order[0]]))
            found.append(order[:size])
            order = order[size:]
        return found

    # Adapters

    def add_adapter(self, name: str, source: Path | Any) -> None:
        """From a folder, or new from a `LoraConfig`."""
        from peft import PeftModel, get_peft_model
        from peft.tuners.tuners_utils import BaseTunerLayer

        if not isinstance(source, Path):
            if self.adapted:
                self.adapted.add_adapter(name, source)
            else:
                self.adapted = get_peft_model(self.model, source, name)
        elif self.adapted:
            self.adapted.load_adapter(str(source), name, torch_device=str(self.device))
        else:
            self.adapted = PeftModel.from_pretrained(self.model, str(source), name, torch_device=str(self.device))
        self.model.eval()
        self._tuned_layers = [module for module in self.model.modules() if isinstance(module, BaseTunerLayer)]

    def reader(self, adapter: str | None) -> Reader:
        """Turn on this adapter alone, or none."""
        for layer in self._tuned_layers:
            # peft's `set_adapter` walks the whole model many times over, which takes longer than a short reply.
            layer._active_adapter = [adapter] if adapter else []
        return self._readers.setdefault(adapter, self._reader_type(self.model))

    def forget(self) -> None:
        """Drop what was kept of earlier prompts, as is needed when weights have changed."""
        self._readers.clear()

    def _complete_all(self, jobs: list[Job]) -> list[Completion]:
        for name, folder in dict.fromkeys(adapter for _, _, adapter in jobs if adapter):
            if not self.adapted or name not in self.adapted.peft_config:
                self.add_adapter(name, folder)
        rows = [self.row(prompt, seed, adapter[0] if adapter else None) for prompt, seed, adapter in jobs]
        self.write(rows)
        return [self.completion(row) for row in rows]

    def _render(self, prompt: Prompt, thinking: bool) -> str:
        if not self.tokenizer.chat_template:
            return "".join(f"{turn['role']}: {turn['content']}\n\n" for turn in self._turns(prompt)) + "assistant:"
        options = {"tokenize": False, "add_generation_prompt": True} | ({} if thinking else {"enable_thinking": False})
        try:
            return str(self.tokenizer.apply_chat_template(self._turns(prompt), **options))
        except TemplateError:
            return str(self.tokenizer.apply_chat_template(self._turns(without_system(prompt)), **options))

    def _turns(self, prompt: Prompt) -> list[dict[str, str]]:
        """A special token in a text is broken with a space, so that the text cannot end its turn and forge another."""
        return [
            {"role": turn.role, "content": self._marks.sub(lambda mark: f"{mark[0][0]} {mark[0][1:]}", turn.text)}
            for turn in alternating(prompt.messages)
        ]
