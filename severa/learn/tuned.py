"""What tuning gives, whatever its method, and how that is worded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent
from severa.confidence.loading import load
from severa.learn.rl.figures import Figures, worded
from severa.models.local.adapters import Adapters
from severa.models.prompting.playbooks import Playbooks


@dataclass(frozen=True)
class Tuned:
    models: Mapping[str, str]
    """The base model, for each model method that was given it."""
    adapters: Adapters
    """Those of the best checkpoint, or the agent's own if none beat them."""
    before: Mapping[str, Figures]
    after: Mapping[str, Figures]
    """By the part of the data: `validation`, which chose the checkpoint, and `test`, which chose nothing."""
    steps: int
    updates: int
    best_step: int
    violations: int
    stopped: str
    notes: Sequence[str]
    metrics: Sequence[Mapping[str, Any]]
    settings: Mapping[str, Any]
    leads: bool = True
    """False in all but the first of several processes. They write nothing."""
    playbooks: Playbooks = field(default_factory=dict)
    """As with `adapters`."""
    learns: str = "weights"
    """What the method changes."""
    stages: Mapping[str, Mapping[str, Figures]] = field(default_factory=dict)
    """As `before`, at the end of each stage, for a method that has several."""

    def to_json(self) -> dict[str, Any]:
        return {
            "models": dict(self.models),
            "adapters": {site: adapter.to_json()["folder"] for site, adapter in self.adapters.items()},
            "playbooks": {site: playbook.text for site, playbook in self.playbooks.items()},
            **{name: getattr(self, name) for name in ("before", "after", "steps", "updates", "best_step")},
            **{"violations": self.violations, "stopped": self.stopped, "notes": self.remarks()},
            "stages": [{"name": name, **found} for name, found in self.stages.items()],
        }

    def history(self) -> dict[str, Any]:
        """An entry of `training` in a bundle's history."""
        return {**self.settings, **self.to_json(), "metrics": list(self.metrics)}

    def saving(self, part: str) -> str:
        """How the reasoning changed, as the end of a line, if it was counted."""
        before, after = (figures[part].get("reasoning_tokens", 0) for figures in (self.before, self.after))
        return f"; reasoning {after / before - 1:+.0%}" if before else ""

    def remarks(self) -> list[str]:
        found, last = list(self.notes), self.after["validation"]
        if not self.best_step:
            found.append(f"no checkpoint beat the start on validation, so the {self.learns} are as they were")
        if "score_with_writes" in last and last["score_with_writes"] <= last["do_nothing_with_writes"]:
            found.append("on tasks that need a write, the agent is no better than one that does nothing")
        if self.violations:
            found.append(f"{self.violations} runs broke a contract, so something trusted is false: run `severa audit`")
        return found


@dataclass(frozen=True)
class Training:
    """A finished `severa train`. It can stand for its bundle's path: `severa.load(severa.train(...))`."""

    path: Path
    metrics_file: Path
    tuned: Tuned

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def agent(self) -> Agent:
        return load(self.path)

    @property
    def exit_status(self) -> int:
        return int(bool(self.tuned.violations))

    def to_json(self) -> dict[str, Any]:
        places = {"bundle": str(self.path), "metrics": str(self.metrics_file)}
        return {"ok": not self.exit_status, **places, **self.tuned.to_json()}

    def __str__(self) -> str:
        tuned, rows = self.tuned, []
        for part, before in tuned.before.items():
            rows += [(f"{part}:", f"{before['runs']} runs"), ("  before:", worded(before))]
            rows += [(f"  {name}:", worded(found[part])) for name, found in tuned.stages.items()]
            rows += [("  after:", worded(tuned.after[part]) + tuned.saving(part))]
            if "do_nothing" in before:
                writes = before.get("do_nothing_with_writes")
                needed = "" if writes is None else f" ({writes:.3g} where a write is needed)"
                rows += [("  idle:", f"score {before['do_nothing']:.3g}{needed}, for an agent that does nothing")]
        rows += [
            ("steps:", f"{tuned.steps}, {tuned.updates} with an update; the best was step {tuned.best_step}"),
            *(("playbook:", f"{site}, about {own.tokens:,} tokens") for site, own in tuned.playbooks.items()),
            ("stopped:", tuned.stopped),
            ("metrics:", str(self.metrics_file)),
            *(("note:", remark.split("\n")[0]) for remark in tuned.remarks() if remark not in tuned.stopped),
        ]
        title = f"Written to {self.path}, with the same proof"
        return "\n".join([title, *(f"  {label:<11} {text}" for label, text in rows if text)])
