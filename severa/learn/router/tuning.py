"""Tunes a small model, with LoRA, to name the oracle's pair for a query."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model_state_dict
from safetensors.torch import save_file

from severa.agents.folders import replacing
from severa.errors import ModelError, UsageError
from severa.learn.quiet import quiet
from severa.models.local.adapters import ADAPTER_WEIGHTS
from severa.models.local.engine import Engine
from severa.models.routing.pairs import Pair, pair_prompt, pair_text
from severa.models.secrets import scrub
from severa.precision import fastest_type
from severa.runtime.model import describe_error

_NAME = "router"
_BATCH, _RANK, _LEARNING_RATE = 8, 8, 2e-3


def tune_router(
    source: str, lessons: Sequence[tuple[str, Pair]], out: Path, epochs: int, seed: int, progress: Callable[[str], None]
) -> None:
    """Writes the adapter to the folder `out`. The prompts are encoded by the engine that will run it."""
    engine = _engine(source, seed)
    rows = [(engine.row(pair_prompt(query), 0), pair) for query, pair in lessons]
    taught = [
        (row.prompt, [*engine.thoughts.write("", pair_text(pair), row.opened), engine.ends[0]])
        for row, pair in rows
        if row.limit
    ]
    if not taught:
        raise UsageError(f"`{source}` has no query to learn from: they are empty, or too long for its context")
    weights = [parameter for parameter in engine.model.parameters() if parameter.requires_grad]
    optimizer, rng = torch.optim.AdamW(weights, _LEARNING_RATE), random.Random(seed)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, epochs * math.ceil(len(taught) / _BATCH))
    for epoch in range(1, epochs + 1):
        rng.shuffle(taught)
        total = 0.0
        for start in range(0, len(taught), _BATCH):
            loss = _loss(engine, batch := taught[start : start + _BATCH])
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            total += loss.item() * len(batch)
        progress(f"tuning the router: epoch {epoch} of {epochs}, loss {total / len(taught):.3f}")
    with replacing(out) as draft:
        engine.adapted.peft_config[_NAME].save_pretrained(draft)
        tensors = get_peft_model_state_dict(engine.adapted, adapter_name=_NAME, save_embedding_layers=False)
        save_file(tensors, draft / ADAPTER_WEIGHTS, {"format": "pt"})


def _engine(source: str, seed: int) -> Engine:
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        with quiet():
            engine = Engine(source.removeprefix("hf:"), device, fastest_type(device))
    except Exception as error:
        raise ModelError(f"`{source}` cannot be run: {scrub(describe_error(error))}") from None
    torch.manual_seed(seed)
    transposed = any(type(module).__name__ == "Conv1D" for module in engine.model.modules())
    settings = {"target_modules": "all-linear", "fan_in_fan_out": transposed, "task_type": "CAUSAL_LM"}
    engine.add_adapter(_NAME, LoraConfig(r=_RANK, lora_alpha=2 * _RANK, **settings))
    return engine


def _loss(engine: Engine, batch: Sequence[tuple[list[int], list[int]]]) -> torch.Tensor:
    logits, sources = engine.reader(_NAME).score(
        [prompt + reply for prompt, reply in batch],
        [range(len(prompt) - 1, len(prompt) + len(reply) - 1) for prompt, reply in batch],
    )
    wanted = torch.tensor([token for _, reply in batch for token in reply], device=logits.device)
    return torch.nn.functional.cross_entropy(logits[sources].float(), wanted)
