"""Rollouts by vLLM, on the GPU that the trainer uses. This module has not been run: see docs/training.md."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelerate import PartialState
from trl.trainer.utils import ensure_master_addr_port
from vllm import LLM, SamplingParams
from vllm.lora.request import LoRARequest
from vllm.sampling_params import StructuredOutputsParams

from severa.models.local.sequences import TokenSequence

if TYPE_CHECKING:
    from severa.learn.policy.model import Policy

_RANKS = (8, 16, 32, 64, 128, 256, 512)


class Vllm:
    """It holds a copy of the base model, and reads the adapters from files. TRL's own link merges in only one."""

    def __init__(self, policy: Policy, memory: float) -> None:
        state, configs = PartialState(), policy.model.peft_config
        places = {
            "RANK": state.process_index,
            "LOCAL_RANK": state.local_process_index,
            "WORLD_SIZE": state.num_processes,
        }
        os.environ.update({name: str(number) for name, number in places.items()})
        ensure_master_addr_port()
        rank = max(config.r for config in configs.values())
        self.policy, self._folder, self._numbers = policy, tempfile.TemporaryDirectory(), count(1)
        self._requests: dict[str | None, Any] = {}
        self.llm = LLM(
            policy.plan.base.removeprefix("hf:"),
            dtype=str(policy.dtype).removeprefix("torch."),
            max_model_len=policy.engine.context,
            gpu_memory_utilization=memory,
            distributed_executor_backend="external_launcher",
            seed=0,
            enable_lora=True,
            max_loras=len(configs),
            max_lora_rank=next((size for size in _RANKS if size >= rank), rank),
            structured_outputs_config={"backend": "guidance"},
        )

    def forget(self) -> None:
        self._requests.clear()
        self.llm.reset_prefix_cache()

    def write(self, rows: Sequence[TokenSequence]) -> None:
        if not self._requests:  # vLLM caches an adapter by its number, so new weights need a new one
            folders = {adapter.folder for adapter in self.policy.export(Path(self._folder.name)).values()}
            numbered = zip(sorted(folders), self._numbers, strict=False)
            self._requests = {folder.name: LoRARequest(f"{folder.name}_{n}", n, str(folder)) for folder, n in numbered}
        rows = [row for row in rows if row.limit]
        outputs = self.llm.generate(
            [{"prompt_token_ids": row.prompt} for row in rows],
            [self._settings(row) for row in rows],
            lora_request=[self._requests.get(row.adapter) for row in rows],
            use_tqdm=False,
        )
        for row, output in zip(rows, outputs, strict=True):
            [reply] = output.outputs
            row.written, row.ended = list(reply.token_ids), reply.finish_reason == "stop"
            row.entropy = -(reply.cumulative_logprob or 0.0)  # an estimate, from the tokens that were drawn

    def _settings(self, row: TokenSequence) -> Any:
        return SamplingParams(
            **vars(row.drawing),
            seed=row.seed,
            max_tokens=row.limit,
            stop_token_ids=self.policy.engine.ends,
            logprobs=0,
            structured_outputs=StructuredOutputsParams(grammar=row.grammar) if row.grammar else None,
        )
