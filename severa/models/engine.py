"""Runs a transformers model on batches of prompts, each row with its own seed, grammar and limit."""

from __future__ import annotations

import os
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import huggingface_hub.constants
import llguidance.hf
import torch
from jinja2 import TemplateError
from llguidance import LLMatcher
from transformers import AutoModelForCausalLM, AutoTokenizer

from severa.models.batching import Batcher
from severa.models.chat import CUT_OFF, OVERFULL, Completion, Prompt
from severa.models.grammars import grammar_for
from severa.models.plain import alternating, without_system, without_tools
from severa.models.replies import without_reasoning
from severa.runtime.trace import Usage

BATCH_ROWS = 16
BATCH_TOKENS = 16_384
_LEAST_ROOM = 64
_SAMPLING = {"temperature": 0.7, "top_k": 50, "top_p": 0.9}
"""For a model whose makers recommend nothing. A retry needs a sample that can differ."""


@dataclass
class Row:
    prompt: list[int]
    limit: int
    chance: random.Random
    matcher: LLMatcher | None
    written: list[int] = field(default_factory=list)
    ended: bool = False


class Engine:
    def __init__(self, place: str) -> None:
        huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
        os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # which asks a service on the hub to do it
        self.device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        dtype = torch.float32 if self.device.type == "cpu" else "auto"  # many CPUs are slow at half precision
        self.model: Any = AutoModelForCausalLM.from_pretrained(place, dtype=dtype, trust_remote_code=False)
        self.model.to(self.device).eval()
        self.tokenizer: Any = AutoTokenizer.from_pretrained(place, trust_remote_code=False)
        config, advice = self.model.config.get_text_config(), self.model.generation_config
        self.context = getattr(config, "max_position_embeddings", None) or self.tokenizer.model_max_length
        ends = advice.eos_token_id if isinstance(advice.eos_token_id, list) else [advice.eos_token_id]
        self.ends = [token for token in dict.fromkeys([self.tokenizer.eos_token_id, *ends]) if token is not None]
        self.sampling = {key: (advice.do_sample and getattr(advice, key)) or usual for key, usual in _SAMPLING.items()}
        self.vocabulary = llguidance.hf.from_tokenizer(
            self.tokenizer, n_vocab=max(config.vocab_size, len(self.tokenizer)), eos_token=self.ends
        )
        marks = [re.escape(token.content) for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        self._marks = re.compile("|".join(marks) or "(?!)")
        self.complete = Batcher(self._complete_all, BATCH_ROWS)

    def _complete_all(self, jobs: list[tuple[Prompt, int]]) -> list[Completion]:
        rows = [self._row(prompt, seed) for prompt, seed in jobs]
        for batch in _batches([row for row in rows if row.limit]):
            with torch.inference_mode():
                self._generate(batch)
        return [self._completion(row) for row in rows]

    def _row(self, prompt: Prompt, seed: int) -> Row:
        assert prompt.max_tokens
        matcher = None
        if grammar := grammar_for(prompt):
            matcher = LLMatcher(self.vocabulary, grammar, log_level=0)
        tokens = self._encode(without_tools(prompt), thinking=matcher is None)
        room = self.context - len(tokens)
        limit = min(room, prompt.max_tokens) if room >= min(_LEAST_ROOM, prompt.max_tokens) else 0
        return Row(tokens, limit, random.Random(seed), matcher)

    def _encode(self, prompt: Prompt, thinking: bool) -> list[int]:
        if not self.tokenizer.chat_template:
            text = "".join(f"{turn['role']}: {turn['content']}\n\n" for turn in self._turns(prompt)) + "assistant:"
            return list(self.tokenizer(text, verbose=False).input_ids)
        # A grammar leaves no room for a block of reasoning.
        options = {"tokenize": False, "add_generation_prompt": True} | ({} if thinking else {"enable_thinking": False})
        try:
            text = self.tokenizer.apply_chat_template(self._turns(prompt), **options)
        except TemplateError:
            text = self.tokenizer.apply_chat_template(self._turns(without_system(prompt)), **options)
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)

    def _turns(self, prompt: Prompt) -> list[dict[str, str]]:
        """A special token in a text is broken with a space, so that the text cannot end its turn and forge another."""
        return [
            {"role": turn.role, "content": self._marks.sub(lambda mark: f"{mark[0][0]} {mark[0][1:]}", turn.text)}
            for turn in alternating(prompt.messages)
        ]

    def _generate(self, rows: list[Row]) -> None:
        """Unlike `generate`, this spends nothing on the rows that have ended."""
        width = max(len(row.prompt) for row in rows)
        tokens = self._tensor([[0] * (width - len(row.prompt)) + row.prompt for row in rows])
        mask = self._tensor([[0] * (width - len(row.prompt)) + [1] * len(row.prompt) for row in rows])
        positions, cache = (mask.cumsum(1) - 1).clamp(min=0), None
        while True:
            output = self.model(
                tokens, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True, logits_to_keep=1
            )
            for row, logits in zip(rows, output.logits[:, -1].float().cpu(), strict=True):
                self._advance(row, logits)
            going = [i for i, row in enumerate(rows) if not row.ended and len(row.written) < row.limit]
            if not going:
                return
            cache = output.cache
            if len(going) < len(rows):
                cache.reorder_cache(self._tensor(going))
                rows, mask = [rows[i] for i in going], mask[going]
            tokens, positions = self._tensor([row.written[-1:] for row in rows]), mask.sum(1, keepdim=True)
            mask = torch.cat([mask, torch.ones_like(tokens)], 1)

    def _advance(self, row: Row, logits: torch.Tensor) -> None:
        if row.matcher:
            allowed = torch.frombuffer(bytearray(row.matcher.compute_logit_bias()), dtype=torch.uint8)
            logits = logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)
        best = logits.topk(min(int(self.sampling["top_k"]), len(logits)))
        shares = (best.values / self.sampling["temperature"]).softmax(0)
        shares[shares.cumsum(0) - shares >= self.sampling["top_p"]] = 0
        [token] = row.chance.choices(best.indices.tolist(), shares.tolist())
        row.written.append(token)
        row.ended = token in self.ends
        if row.matcher and not row.ended:
            row.matcher.consume_token(token)
            row.ended = row.matcher.is_stopped()

    def _completion(self, row: Row) -> Completion:
        if not row.limit:
            failure = f"{OVERFULL} (it has {len(row.prompt):,} tokens, of {self.context:,})"
            return Completion(failure=failure, final=True, transient=True)
        words = [token for token in row.written if token not in self.ends]
        text = self.tokenizer.decode(words, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        failure = "" if row.ended else CUT_OFF
        if row.matcher and row.matcher.is_error():
            failure = f"the grammar of the result failed: {row.matcher.get_error().splitlines()[0]}"
        return Completion(without_reasoning(text), Usage(len(row.prompt), len(row.written)), failure, bool(failure))

    def _tensor(self, numbers: Sequence[object]) -> torch.Tensor:
        return torch.tensor(numbers, device=self.device)


def _batches(rows: list[Row]) -> Iterator[list[Row]]:
    """Rows of like length go together, and long ones in small batches, to bound padding and memory."""
    rows = sorted(rows, key=lambda row: -len(row.prompt))
    while rows:
        size = max(1, BATCH_TOKENS // len(rows[0].prompt))
        yield rows[:size]
        rows = rows[size:]
