"""Improves a proved agent without touching its proof: fitting, training, prompts, pruning and routers."""
