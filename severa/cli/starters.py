"""The files that `severa init` writes."""

from __future__ import annotations

import random
from pathlib import Path

from severa.errors import UsageError

TEMPLATES = ("formula", "decision")


def start(place: Path, template: str) -> list[Path]:
    """Write a spec, and its data if it has any, into a folder or as the named `.dfy` file. Nothing is overwritten."""
    spec = place if place.suffix == ".dfy" else place / "spec.dfy"
    files = {spec: (Path(__file__).parent / "templates" / f"{template}.dfy").read_text(encoding="utf-8")}
    if template == "formula":
        files[spec.with_name("train.csv")] = _stopping_distances()
    try:
        for path in files:
            if path.exists() or path.is_symlink():
                raise UsageError(f"{path} already exists\n  help: name a new folder, as in `severa init my-agent`")
        spec.parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
    return list(files)


def _stopping_distances() -> str:
    """Made-up measurements: 1.2 s to react, then braking at 7 m/s², with noise."""
    rng = random.Random(0)
    speeds = [round(rng.uniform(5, 45), 1) for _ in range(200)]
    return "speed,distance\n" + "".join(f"{v},{1.2 * v + v * v / 14 + rng.gauss(0, 1.5):.1f}\n" for v in speeds)
