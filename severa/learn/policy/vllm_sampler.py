"""Generation by vLLM, on the GPU that the trainer uses. This module has not been run: see docs/guide/training.md."""

from __future__ import annotations

import itertools
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from accelerate import PartialState
from trl.trainer.utils import ensure_master_addr_port
from vllm import LLM, SamplingParams
from vllm.lora.request import LoRARequest
from vllm.sampling_params import StructuredOutputsParams

from severa.models.local.adapters import Adapter
from severa.models.local.engine import InferenceEngine
from severa.models.local.sequences import TokenSequence

_SUPPORTED_RANKS = (8, 16, 32, 64, 128, 256, 512)


class VllmSampler:
    """Writes completions in place of `engine`, with its own copy of the base model at `location`.

    It reads the adapters from the files that `export` writes, since TRL's own link to vLLM merges in only one.
    """

    def __init__(
        self, location: str, engine: InferenceEngine, export: Callable[[Path], Mapping[str, Adapter]], memory: float
    ) -> None:
        self._end_tokens = engine.eos_tokens
        self._export = export
        self._folder = tempfile.TemporaryDirectory()
        self._adapter_ids = itertools.count(1)
        self._adapters: dict[str | None, Any] = {}

        state = PartialState()
        os.environ["RANK"] = str(state.process_index)
        os.environ["LOCAL_RANK"] = str(state.local_process_index)
        os.environ["WORLD_SIZE"] = str(state.num_processes)
        ensure_master_addr_port()
        configs = engine.peft_model.peft_config
        rank = max(config.r for config in configs.values())
        self._llm = LLM(
            location,
            dtype=str(engine.model.dtype).removeprefix("torch."),
            max_model_len=engine.context_length,
            gpu_memory_utilization=memory,
            distributed_executor_backend="external_launcher",
            seed=0,
            enable_lora=True,
            max_loras=len(configs),
            max_lora_rank=next((size for size in _SUPPORTED_RANKS if size >= rank), rank),
            structured_outputs_config={"backend": "guidance"},
        )

    def clear_cache(self) -> None:
        """Drop the KV cache, and the adapters, whose weights may have changed."""
        self._adapters.clear()
        self._llm.reset_prefix_cache()

    def generate(self, sequences: Sequence[TokenSequence]) -> None:
        """Fill in each sequence's completion."""
        if not self._adapters:
            self._load_adapters()
        sequences = [sequence for sequence in sequences if sequence.limit]
        outputs = self._llm.generate(
            [{"prompt_token_ids": sequence.prompt} for sequence in sequences],
            [self._sampling_params(sequence) for sequence in sequences],
            lora_request=[self._adapters.get(sequence.adapter) for sequence in sequences],
            use_tqdm=False,
        )
        for sequence, output in zip(sequences, outputs, strict=True):
            [reply] = output.outputs
            sequence.written = list(reply.token_ids)
            sequence.ended = reply.finish_reason == "stop"
            sequence.entropy = -(reply.cumulative_logprob or 0.0)  # an estimate, from the tokens that were drawn

    def _load_adapters(self) -> None:
        adapters = self._export(Path(self._folder.name))
        for folder in sorted({adapter.folder for adapter in adapters.values()}):
            number = next(self._adapter_ids)  # vLLM caches an adapter by its number, so new weights need a new one
            self._adapters[folder.name] = LoRARequest(f"{folder.name}_{number}", number, str(folder))

    def _sampling_params(self, sequence: TokenSequence) -> Any:
        return SamplingParams(
            **vars(sequence.sampling),
            seed=sequence.seed,
            max_tokens=sequence.limit,
            stop_token_ids=self._end_tokens,
            logprobs=0,
            structured_outputs=StructuredOutputsParams(grammar=sequence.grammar) if sequence.grammar else None,
        )
