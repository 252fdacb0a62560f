"""Shorter reasoning in three stages (arXiv 2604.05643): SFT on pruned traces, DPO, and GRPO with a length penalty."""
