"""The policy: a local language model with LoRA adapters, run inside the guarded program, token for token.

GRPO, shortening and weight pruning all need the very tokens that the model read and wrote in a rollout.

- `settings`: the `[rollouts]` and `[lora]` tables of a recipe.
- `sites`: which call sites are tuned, and with which adapter each.
- `model`: the `Policy`, which generates, gives log-probabilities, and saves its adapters.
- `samples`: what is kept of a rollout: each completion, what its guard made of it, and the rollout's grade.
- `runner`: runs many rollouts at once, with the policy in the place of the agent's model.
- `lockstep`: gathers those rollouts' requests into batches that do not depend on the timing of threads.
- `teaching`: a teacher in the policy's place, for supervised steps.
- `vllm_sampler`: generation by vLLM.

Only `model` and `vllm_sampler` import torch.
"""
