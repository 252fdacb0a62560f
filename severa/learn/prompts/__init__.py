"""Prompt learning: ACE playbooks and GEPA, both aggregated by Combee. No weights change, and no proof."""
