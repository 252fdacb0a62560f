"""What a search reports: the `Synthesis` of one that found an agent, and the message of one that did not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent
from severa.lang.source import render
from severa.models.registry import ModelSource
from severa.proof.results import TrustedDeclaration
from severa.rollouts.metrics import Scores
from severa.search.problem import USER, AttemptVerdict, SearchAttempt
from severa.search.services import TuningOutcome
from severa.text import labelled_lines

_CLOSEST_FIRST: Sequence[AttemptVerdict] = ("refuted", "not proved", "gave up", "tool failure", "refused", "no program")
_COST = "{calls:,} model calls, {input_tokens:,} tokens in, {output_tokens:,} out; {cached:,} cached replies"


@dataclass(frozen=True)
class Synthesis:
    """A finished search. It can stand for its bundle's path: `severa.load(severa.synthesize(...))`."""

    path: Path
    chosen: SearchAttempt
    """With the weights that ship, and their constants in its summary."""
    attempts: tuple[SearchAttempt, ...]
    scores: dict[str, Scores]
    """By the part of the data: `train` (all that the last fit saw), `validation` (before that fit) and `test`."""
    trusted: tuple[TrustedDeclaration, ...]
    dafny: str
    """The version that proved it."""
    models: Mapping[str, ModelSource]
    cost: dict[str, int]
    """The models' calls, cached replies and tokens."""
    stopped: str
    """The limit on calls or tokens that ended the search, if one did."""
    clamp_rate: float | None
    """The share of all the examples on which a clamp changes the formula's value, if there is one."""
    notes: tuple[str, ...]
    """Which of the user's files the bundle holds, and which it lacks."""
    loader: Callable[[Path, Mapping[str, ModelSource]], Agent] = field(repr=False, compare=False)

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def agent(self) -> Agent:
        """The agent, loaded from its bundle with the models that the search was given."""
        return self.loader(self.path, self.models)

    def to_json(self) -> dict[str, Any]:
        """The report as `--json` prints it."""
        candidate = self.chosen.candidate
        return {
            "ok": True,
            "bundle": str(self.path),
            "planner": candidate.planner,
            "summary": candidate.summary,
            "bounds": candidate.bounds,
            "clamp_rate": self.clamp_rate,
            "dafny": self.dafny,
            "trusted": [item.to_json() for item in self.trusted],
            "scores": {part: scores.to_json() for part, scores in self.scores.items()},
            "attempts": [{"planner": one.candidate.planner, "verdict": one.verdict} for one in self.attempts],
            "tuning": self.chosen.tuned.to_json() if self.chosen.tuned else None,
            "cost": self.cost,
            "stopped": self.stopped,
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        rows = [
            ("agent:", self.chosen.candidate.summary),
            ("bounds:", self._describe_bounds()),
            ("trusted:", ", ".join(item.name for item in self.trusted) or "no externs or axioms"),
        ]
        rows += [(f"{part}:", str(scores)) for part, scores in self.scores.items()]
        if self.chosen.tuned:
            rows.append(("tuned:", _describe_tuning(self.chosen.tuned)))
        for number, line in enumerate(self._describe_planner_model()):
            rows.append(("planner:" if number == 0 else "", line))
        if any(self.cost.values()):
            rows.append(("cost:", _COST.format(**self.cost)))
        rows.append(("stopped:", self.stopped))
        rows += [("note:", note) for note in self.notes]
        table = labelled_lines(((f"  {label}", text) for label, text in rows if text), width=14)
        return f"Proved by Dafny {self.dafny}, and written to {self.path}\n{table}"

    def _describe_bounds(self) -> str:
        if self.clamp_rate is not None:
            return f"kept by a clamp, which acts on {self.clamp_rate:.1%} of the examples"
        return "proved of the formula itself" if self.chosen.candidate.bounds == "formula" else ""

    def _describe_planner_model(self) -> list[str]:
        """What became of a planner model's candidates; nothing if none was asked for."""
        written = [attempt for attempt in self.attempts if attempt.candidate.written_by_model]
        if not written:
            return []
        if self.chosen.candidate.written_by_model:
            return [f"{_tally(written)}; the agent is the planner's"]
        why = "none did better" if any(attempt.proved for attempt in written) else "none was proved"
        failed = [attempt for attempt in written if not attempt.proved and attempt.diagnostics]
        errors = Counter(attempt.diagnostics[0].message for attempt in failed)
        commonest = [f"{count} x {message[:140]}" for message, count in errors.most_common(3)]
        return [f"{_tally(written)}; {why}, so the agent is the built-in planner's", *commonest]


def explain_failure(attempts: Sequence[SearchAttempt], reasons: Sequence[str], stopped: str) -> str:
    """The message of a search that proved nothing. `reasons` are the built-in planners' own."""
    lines = ["no agent was proved, so no bundle was written"]
    lines += [f"  {reason}" for reason in reasons]
    if stopped:
        lines.append(f"  the search stopped early: {stopped}")
    if attempts:
        closest = min(attempts, key=lambda attempt: (_CLOSEST_FIRST.index(attempt.verdict), len(attempt.diagnostics)))
        errors = list(closest.diagnostics[:3])
        if closest.candidate.planner != USER:  # advice on mending code is of use only to whoever wrote it
            errors = [replace(error, help="") for error in errors]
        lines += [f"  candidates: {_tally(attempts)}. The closest failed like this:", render(errors)]
    lines.append(
        "  help: check that every allowed input has an allowed result; "
        "then try `--planner MODEL`, or write the body yourself"
    )
    return "\n".join(lines)


def _describe_tuning(tuned: TuningOutcome) -> str:
    before = tuned.before["validation"]["score"]
    after = tuned.after["validation"]["score"]
    scores = f"validation score {before:.3g} before, and {after:.3g} at step {tuned.best_step} of {tuned.steps}"
    return scores + tuned.saving("validation")


def _tally(attempts: Sequence[SearchAttempt]) -> str:
    verdicts = Counter(attempt.verdict for attempt in attempts)
    return ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
