"""Names the first wrong step of a run, from exact evidence or by a judge model (after Scout, arXiv 2609.17930)."""
