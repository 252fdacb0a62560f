"""The files that `severa init` writes."""

from __future__ import annotations

import random
import re
from collections.abc import Callable
from pathlib import Path

from severa.errors import DataError, UsageError

TEMPLATES = ("formula", "decision", "conversation")


def write_starter(place: Path, template: str, tools: Path | None, warn: Callable[[str], None]) -> list[Path]:
    """Write a spec, and its data if it has any, into a folder or as the named `.dfy` file, and return the files.

    Nothing is overwritten. `tools` is a file of tool schemas, which become a conversation's actions.
    """
    spec = place if place.suffix == ".dfy" else place / "spec.dfy"
    if tools and template != "conversation":
        raise UsageError(f"`--tools` starts a conversation, so it cannot go with `--template {template}`")
    text = (Path(__file__).parent / "templates" / f"{template}.dfy").read_text(encoding="utf-8")
    files = {spec: _with_tools(text, tools, warn) if tools else text}
    if template == "formula":
        files[spec.with_name("train.csv")] = _stopping_distances()
    written: list[Path] = []
    try:
        for path in files:
            if path.exists() or path.is_symlink():
                raise UsageError(f"{path} already exists\n  help: name a new folder, as in `severa init my-agent`")
        spec.parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            with path.open("x", encoding="utf-8") as file:
                written.append(path)
                file.write(text)
    except OSError as error:
        for path in written:  # or the next try would find them in its way
            path.unlink(missing_ok=True)
        raise UsageError(f"cannot write {error.filename or spec}: {error.strerror}") from None
    return list(files)


def _with_tools(template: str, tools: Path, warn: Callable[[str], None]) -> str:
    """Return the template with the tools and their replies in place of all between its heading and its `Event`."""
    from severa.conversations.toolsets.actions import read_actions
    from severa.lang.loader import load_text
    from severa.lang.source import Source, SourceError
    from severa.proof.gate import admitted

    heading = template.partition("\n\n")[0]
    rest = template[template.index("datatype Event") :]
    # The tools' types must not take a name that the rest of the template uses, outside its comments and strings.
    code = re.sub(r'//.*|/\*.*|".*"', "", rest)
    actions = read_actions(tools, re.findall(r"\b[A-Z]\w*", code))
    text = "\n\n".join([heading, actions.text, rest])
    try:
        admitted(load_text(Source("spec.dfy", text)))
    except SourceError as error:
        raise DataError(f"{tools}: these tools cannot be given types: {error.diagnostics[0].message}") from None
    for warning in actions.warnings:
        warn(f"warning: {warning}")
    return text


def _stopping_distances() -> str:
    """Made-up measurements: 1.2 s to react, then braking at 7 m/s², with noise."""
    rng = random.Random(0)
    speeds = [round(rng.uniform(5, 45), 1) for _ in range(200)]
    lines = ["speed,distance\n"]
    for speed in speeds:
        distance = 1.2 * speed + speed * speed / 14 + rng.gauss(0, 1.5)
        lines.append(f"{speed},{distance:.1f}\n")
    return "".join(lines)
