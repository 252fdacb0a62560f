"""Shortens a reasoning trace by pruning its dependency graph (arXiv 2604.05643). Nothing here needs torch."""
