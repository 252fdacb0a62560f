"""Tunes a small model, with LoRA, to name the oracle's pair for a query."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from peft import LoraConfig, get_peft_model_state_dict
from safetensors.torch import save_file
from transformers.pytorch_utils import Conv1D

from severa.errors import ModelError, UsageError
from severa.files import atomic_folder
from severa.learn.policy.model import quiet
from severa.models.local.adapters import ADAPTER_WEIGHTS
from severa.models.local.engine import InferenceEngine
from severa.models.routing.chooser import RoutingPair, pair_prompt, pair_text
from severa.models.secrets import scrub
from severa.precision import default_device, fastest_type
from severa.progress import log
from severa.runtime.model import describe_error

_ADAPTER = "router"
_BATCH_SIZE = 8
_RANK = 8
_LEARNING_RATE = 2e-3


class _Demonstration(NamedTuple):
    """The tokens of a query's prompt, and of the reply that names its pair."""

    prompt: list[int]
    reply: list[int]


def tune_router(source: str, labelled: Sequence[tuple[str, RoutingPair]], out: Path, *, epochs: int, seed: int) -> None:
    """Fine-tune the `hf:` model `source` on queries labelled with pairs, and write the adapter to the folder `out`."""
    engine = _open_engine(source, seed)
    demonstrations = _demonstrations(engine, labelled)
    if not demonstrations:
        raise UsageError(f"`{source}` has no query to learn from: they are empty, or too long for its context")

    # Supervised fine-tuning of the adapter alone, with a learning rate that falls linearly to 0.
    parameters = [parameter for parameter in engine.model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=_LEARNING_RATE)
    steps = epochs * math.ceil(len(demonstrations) / _BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=1.0, end_factor=0.0, total_iters=steps)
    rng = random.Random(seed)
    for epoch in range(1, epochs + 1):
        rng.shuffle(demonstrations)
        total_loss = 0.0
        for start in range(0, len(demonstrations), _BATCH_SIZE):
            batch = demonstrations[start : start + _BATCH_SIZE]
            loss = _reply_loss(engine, batch)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, max_norm=1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            total_loss += loss.item() * len(batch)
        log.info(f"tuning the router: epoch {epoch} of {epochs}, loss {total_loss / len(demonstrations):.3f}")

    with atomic_folder(out) as draft:
        engine.peft_model.peft_config[_ADAPTER].save_pretrained(draft)
        tensors = get_peft_model_state_dict(engine.peft_model, adapter_name=_ADAPTER, save_embedding_layers=False)
        save_file(tensors, draft / ADAPTER_WEIGHTS, metadata={"format": "pt"})


def _open_engine(source: str, seed: int) -> InferenceEngine:
    """Load the model, with a new adapter."""
    device = default_device()
    try:
        with quiet():
            engine = InferenceEngine(source.removeprefix("hf:"), device, fastest_type(device))
    except Exception as error:
        raise ModelError(f"`{source}` cannot be run: {scrub(describe_error(error))}") from None
    torch.manual_seed(seed)
    config = LoraConfig(
        r=_RANK,
        lora_alpha=2 * _RANK,
        target_modules="all-linear",
        # GPT-2's linear layers keep their weights transposed.
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in engine.model.modules()),
        task_type="CAUSAL_LM",
    )
    engine.add_adapter(_ADAPTER, config)
    return engine


def _demonstrations(engine: InferenceEngine, labelled: Sequence[tuple[str, RoutingPair]]) -> list[_Demonstration]:
    """Encode the queries as the engine will when it routes. One that leaves no room for a reply is left out."""
    demonstrations = []
    for query, pair in labelled:
        sequence = engine.encode(pair_prompt(query), seed=0)
        if sequence.limit:
            reply = engine.reasoning.encode(reasoning="", answer=pair_text(pair), opened=sequence.opened)
            reply.append(engine.eos_tokens[0])
            demonstrations.append(_Demonstration(sequence.prompt, reply))
    return demonstrations


def _reply_loss(engine: InferenceEngine, batch: Sequence[_Demonstration]) -> torch.Tensor:
    """The mean cross-entropy of the replies' tokens."""
    sequences = [prompt + reply for prompt, reply in batch]
    # Each token is predicted from the position before it.
    positions = [range(len(prompt) - 1, len(prompt) + len(reply) - 1) for prompt, reply in batch]
    logits, rows = engine.forward_pass(_ADAPTER).score(sequences, positions)
    targets = torch.tensor([token for _, reply in batch for token in reply], device=logits.device)
    return torch.nn.functional.cross_entropy(logits[rows].float(), targets)
