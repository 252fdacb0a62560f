"""The base model with its adapters: it answers the guards, scores what it wrote, and saves what it has learnt."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from llguidance import LLMatcher
from peft import LoraConfig, get_peft_model_state_dict
from safetensors.torch import save_file

from severa.errors import ModelError, UsageError
from severa.learn.policy.settings import LoraSettings
from severa.learn.policy.sites import Plan
from severa.learn.rl.settings import GrpoRecipe
from severa.models.chat import Completion, Prompt
from severa.models.local.adapters import ADAPTER_WEIGHTS, Adapter
from severa.models.local.chat import require_installed
from severa.models.local.decoding import forced, restricted
from severa.models.local.engine import Engine
from severa.models.local.readers import Tokens
from severa.models.local.sequences import SamplingParameters, TokenSequence
from severa.models.secrets import scrub
from severa.precision import fastest_type
from severa.runtime.guards import describe_error

Weights = Mapping[str, torch.Tensor]

_MOST_LOGITS = 1_024


class Policy:
    def __init__(self, plan: Plan, recipe: GrpoRecipe, device: torch.device, seed: int) -> None:
        self.plan, self.tuned, self.methods = plan, plan.tuned, sorted(set(plan.methods.values()))
        self.dtype, self.batch_tokens = precision(recipe.update.precision, device), recipe.update.batch_tokens
        try:
            self.engine = Engine(plan.base.removeprefix("hf:"), device, self.dtype)
            for name, folder in plan.earlier.items():
                self.engine.add_adapter(name, folder)
        except Exception as error:
            raise ModelError(f"`{plan.base}` cannot be run: {scrub(describe_error(error))}") from None
        torch.manual_seed(seed)
        for name in plan.tuned:
            if name not in plan.earlier:
                self.engine.add_adapter(name, _config(recipe.lora, self.engine.model))
        self.model = self.engine.adapted
        named = dict(self.model.named_parameters())
        self.parameters = {name: {key: p for key, p in named.items() if f".{name}." in key} for name in plan.tuned}
        for key, parameter in named.items():
            parameter.requires_grad_(any(key in own for own in self.parameters.values()))
        self._vllm = None
        wanted = recipe.rollouts.vllm
        if wanted == "on" or (wanted == "auto" and device.type == "cuda" and find_spec("vllm")):
            require_installed('`vllm = "on"`', "vllm")
            from severa.learn.policy.served import Vllm

            self._vllm = Vllm(self, recipe.rollouts.vllm_memory)

    def __str__(self) -> str:
        size = sum(p.numel() for own in self.parameters.values() for p in own.values())
        precision = "bf16" if self.dtype == torch.bfloat16 else "fp32"
        adapters = f"{len(self.tuned)} adapter{'s' * (len(self.tuned) > 1)} ({size:,} weights)"
        return f"{adapters} on {self.plan.base}, in {precision} on {self.engine.device.type}" + ", with vLLM" * bool(
            self._vllm
        )

    # Writing

    def answer(
        self, questions: Sequence[tuple[Prompt, int, str]], drawing: SamplingParameters | None
    ) -> list[tuple[TokenSequence, Completion]]:
        """Each question is a prompt, a seed and a site. A site that is being tuned uses `drawing`, if given."""
        blanks: dict[tuple[object, ...], TokenSequence] = {}
        rows = []
        for prompt, seed, site in questions:
            if (key := (site, prompt.messages)) not in blanks:
                blanks[key] = self.engine.row(prompt, seed, self.plan.adapters.get(site))
            row = blanks[key]
            own = drawing if drawing and row.adapter in self.tuned else row.drawing
            rows.append(replace(row, seed=seed, drawing=own, written=[]))
        if self.model.training:
            self.model.eval()
        (self._vllm or self.engine).write(rows)
        return [(row, self.engine.completion(row)) for row in rows]

    def dictate(self, prompt: Prompt, site: str, text: str, reasoning: str = "") -> TokenSequence | None:
        """The row in which the model replies with this text, after this reasoning, if it has the room."""
        row = self.engine.row(prompt, 0, self.plan.adapters.get(site))
        written = self.spell(row, text, reasoning)
        return (
            replace(row, drawing=SamplingParameters(1.0), written=written, ended=True)
            if len(written) <= row.limit
            else None
        )

    def spell(self, row: TokenSequence, text: str, reasoning: str) -> list[int]:
        """The tokens of another reply to the row's prompt."""
        return [*self.engine.thoughts.write(reasoning, text, row.opened), self.engine.ends[0]]

    def forget(self) -> None:
        self.engine.forget()
        if self._vllm:
            self._vllm.forget()

    # Scoring

    def score(self, rows: Sequence[TokenSequence], adapter: str | None) -> tuple[torch.Tensor, torch.Tensor]:
        """Each written token's log-probability, and the entropy there, as (rows, tokens) padded with zeros.

        They are of the distribution that the token was drawn from: at its temperature, and among those that its
        grammar allowed. A token that the grammar forced was certain, and the output layer is not run for it.
        """
        choices = [list(self._choices(row)) for row in rows]
        spots = [(i, place, allowed) for i, own in enumerate(choices) for place, allowed in own]
        blank = torch.zeros(len(rows), max(len(row.written) for row in rows), device=self.engine.device)
        if not spots:
            return blank, blank
        asked = [(row, own) for row, own in zip(rows, choices, strict=True) if own]
        logits, sources = self.engine.reader(adapter).score(
            [row.prompt + row.written for row, _ in asked],
            [[len(row.prompt) + place - 1 for place, _ in own] for row, own in asked],
        )
        keys = [(source, allowed) for source, (_, _, allowed) in zip(sources, spots, strict=True)]
        distinct, each = {key: n for n, key in enumerate(dict.fromkeys(keys))}, logits.unbind()
        logs = torch.stack([restricted(each[source], allowed) for source, allowed in distinct]).float()
        logs = (logs / rows[0].drawing.temperature).log_softmax(1)
        with torch.no_grad():
            entropies = -(logs.exp() * logs.clamp(min=-1e4)).sum(1)
        where = [
            [i, place, distinct[key], rows[i].written[place]] for (i, place, _), key in zip(spots, keys, strict=True)
        ]
        i, place, n, token = torch.tensor(where, device=blank.device).unbind(1)
        return blank.index_put((i, place), logs[n, token]), blank.index_put((i, place), entropies[n])

    def cross_score(
        self,
        prompts: Sequence[Tokens],
        traces: Sequence[Tokens],
        adapter: str | None = None,
        grammars: Mapping[tuple[int, ...], str | None] | None = None,
    ) -> list[list[float]]:
        """For each trace, its log-probability after each prompt, under its grammar if it has one."""
        rows = [
            TokenSequence(
                [*prompt], len(trace), 0, SamplingParameters(1.0), (grammars or {}).get(tuple(trace)), adapter, [*trace]
            )
            for trace in traces
            for prompt in prompts
        ]
        totals = self.likelihoods(rows)
        return [[totals[z * len(prompts) + j] for j in range(len(prompts))] for z in range(len(traces))]

    def likelihoods(self, rows: Sequence[TokenSequence]) -> list[float]:
        """The log-probability of each row's reply."""
        totals: dict[int, float] = {}
        with torch.no_grad():
            for batch in self.batches(rows):
                logs = self.score([rows[i] for i in batch], rows[batch[0]].adapter)[0]
                totals |= zip(batch, logs.sum(1).tolist(), strict=True)
        return [totals[position] for position in range(len(rows))]

    def batches(self, rows: Sequence[TokenSequence]) -> list[list[int]]:
        """The rows' positions, in batches that have one adapter, and whose activations and logits fit in memory."""
        found: list[list[int]] = []
        for adapter in dict.fromkeys(row.adapter for row in rows):
            own = [position for position, row in enumerate(rows) if row.adapter == adapter]
            for batch in self.engine.batches([rows[i].prompt + rows[i].written for i in own], self.batch_tokens):
                room, last = 0, None
                for position in (own[i] for i in batch):
                    row = rows[position]
                    cost = 0 if (row.prompt, row.written) == last else len(row.written)
                    if cost > max(room, 0):
                        found.append([])
                        room = _MOST_LOGITS
                    found[-1].append(position)
                    room, last = room - cost, (row.prompt, row.written)
        return found

    def _choices(self, row: TokenSequence) -> Iterator[tuple[int, bytes | None]]:
        """The places at which the model had a choice, and what it could choose from."""
        matcher = LLMatcher(self.engine.vocabulary, row.grammar, log_level=0) if row.grammar else None
        for place, token in enumerate(row.written):
            allowed = matcher.compute_logit_bias() if matcher else None
            if allowed and not allowed[token]:  # a teacher's text need not follow the grammar
                matcher = allowed = None
            if forced(allowed) is None:
                yield place, allowed
            if matcher and not matcher.is_stopped():
                matcher.consume_token(token)

    # Weights

    def weights(self) -> dict[str, torch.Tensor]:
        return {key: p.detach().cpu().clone() for own in self.parameters.values() for key, p in own.items()}

    def restore(self, weights: Weights) -> None:
        with torch.no_grad():
            for own in self.parameters.values():
                for key, parameter in own.items():
                    parameter.copy_(weights[key])

    @contextmanager
    def wearing(self, weights: Weights) -> Iterator[None]:
        own = self.weights()
        self.restore(weights)
        try:
            yield
        finally:
            self.restore(own)

    def export(self, folder: Path) -> dict[str, Adapter]:
        """Write every adapter in peft's layout. Returns them by site."""
        for name in dict.fromkeys(self.plan.adapters.values()):
            self.model.peft_config[name].save_pretrained(folder / name)
            tensors = get_peft_model_state_dict(self.model, adapter_name=name, save_embedding_layers=False)
            save_file(tensors, folder / name / ADAPTER_WEIGHTS, {"format": "pt"})
        plan = self.plan
        return {site: Adapter(plan.methods[site], plan.base, folder / name) for site, name in plan.adapters.items()}


def precision(wanted: str, device: torch.device) -> torch.dtype:
    return {"bf16": torch.bfloat16, "fp32": torch.float32}.get(wanted) or fastest_type(device)


def _config(settings: LoraSettings, model: Any) -> LoraConfig:
    """Names its modules in full, from the layers of the bare model."""
    count, output = model.config.get_text_config().num_hidden_layers, model.get_output_embeddings()
    first, known, targets = count - (settings.last_layers or count), set(), []
    for path, module in model.named_modules():
        parts = path.removesuffix(".base_layer").split(".")
        layer = next((int(part) for part in parts if part.isdigit()), None)
        linear = isinstance(module, torch.nn.Linear) or type(module).__name__ == "Conv1D"
        if linear and module is not output and layer is not None and "lora_" not in path:
            known.add(parts[-1])
            targets += [".".join(parts)] * (layer >= first and parts[-1] in (settings.modules or parts))
    if unknown := [name for name in settings.modules if name not in known]:
        raise UsageError(
            f"`lora.modules` names `{unknown[0]}`, which the model does not have\n"
            f"  help: it has {', '.join(f'`{name}`' for name in sorted(known))}"
        )
    return LoraConfig(r=settings.rank, lora_alpha=settings.alpha, target_modules=targets, task_type="CAUSAL_LM")
