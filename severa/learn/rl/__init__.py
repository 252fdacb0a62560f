"""Reinforcement learning: GRPO on the LoRA adapters of a local model, inside the guarded program.

One GRPO step, from `GuardedTrainer.training_step` (in `trainer`) down:

1. **Draw.** `GrpoLoop.next_batch` (in `loop`) takes the next `rollouts.groups` tasks from the dataset.
2. **Roll out.** `RolloutRunner.sample_groups` (in `learn.policy.runner`) runs the whole guarded program
   `rollouts.group_size` times on each task. Those rollouts are the task's *group*. Every completion that the policy
   writes in a rollout is a `PolicySample`, including those that a guard rejects, so a rollout may have any number.
3. **Reward.** `sample_reward` (in `advantages`) gives a sample 0 if it broke the contract. One that kept it earns
   `reward.conformance`, and also the rollout's credit if it was used. A rollout's return is its samples' mean reward.
4. **Filter.** `select_groups` (in `signals.snr`) drops the groups whose returns hardly vary, before any forward pass.
5. **Advantage.** `RolloutGroup.training_samples` (in `advantages`) takes each sample's reward less its group's mean
   return, over the group's standard deviation, and adds any bonus from `signals.critiques`.
6. **Update.** `GuardedTrainer.accumulate_gradient` computes the log-probabilities of the tokens that the policy wrote,
   and has TRL turn them and the advantages into a loss. Then transformers clips the gradient and steps the optimizer.
   Each batch is used for one update, so the importance ratio is 1 and nothing is clipped by it.
7. **Validate.** `GrpoLoop.end_step` now and then runs the validation split, and keeps the weights if they are the best.
   The step's metrics are then logged, and `AdapterTuning` (in `tuning`) saves a checkpoint if one is due.

A warm start goes through the same steps, with an advantage of 1 for each accepted sample of a good rollout.

The modules, in reading order: `settings` (the recipe), `method` (checks, before anything heavy is loaded), `tuning`
(checkpoints and resuming), `loop`, `advantages`, `trainer` (all that depends on TRL), and `signals/`.
"""
