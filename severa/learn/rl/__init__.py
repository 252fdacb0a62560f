"""GRPO on guarded agents, through TRL and peft. docs/training.md describes it."""
