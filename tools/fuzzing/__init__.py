"""The targets of tools/fuzz.py. Each has `seeds`, `mutate`, `run`, and the modules that are `TRACED`."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
