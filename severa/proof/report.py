"""Reads what a run of Dafny 4 or 2.3 left behind. Whatever is not plainly a proof is not one."""

import csv
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from xml.etree import ElementTree

PROGRAM_FILE = "p.dfy"


class ProofOutcome(Enum):
    """How a run ended. "No" differs from "could not tell", and both from "could not run"."""

    PROVED = "proved"
    NOT_PROVED = "not proved"
    GAVE_UP = "gave up"
    TOOL_FAILURE = "tool failure"


@dataclass(frozen=True)
class DafnyMessage:
    """An error or a warning of Dafny's."""

    line: int
    """A line of the text that Dafny was given, from 1; or 0 for a place outside it."""
    text: str
    related: tuple[tuple[int, str], ...] = ()
    """Other lines that it points at, such as the clause that failed, each with Dafny's words (which may be empty)."""
    warning: bool = False
    timed_out: bool = False
    """Whether the solver reached its limit of resources or of time."""

    def moved(self, place: Callable[[int], int]) -> "DafnyMessage":
        """The same message about another text, in which `place` finds each line."""
        return replace(self, line=place(self.line), related=tuple((place(line), note) for line, note in self.related))


@dataclass(frozen=True)
class MemberResult:
    """A row of Dafny's log."""

    name: str
    passed: bool
    seconds: float


@dataclass(frozen=True)
class DafnyReport:
    """The verdict on one text."""

    outcome: ProofOutcome
    messages: tuple[DafnyMessage, ...] = ()
    detail: str = ""
    """The cause, in a few words, when Dafny gave up or failed."""
    members: tuple[MemberResult, ...] | None = field(default=None, compare=False)
    """The log, if the run reached its summary and gave a message for each failure counted there."""

    def is_repeatable(self, clock_limit: float) -> bool:
        """Whether any machine would say the same: Dafny gave a full account, and the clock stopped no proof."""
        if self.members is None or self.outcome is ProofOutcome.TOOL_FAILURE:
            return False
        failed = [member for member in self.members if not member.passed]
        accounted = bool(failed) or self.outcome is ProofOutcome.PROVED
        return accounted and all(member.seconds < 0.9 * clock_limit for member in failed)


_SUMMARY = re.compile(r"Dafny program verifier finished with \d+ verified, (?P<errors>\d+) errors?(?P<rest>(, .*)?)")
_GAVE_UP = re.compile(r"(, \d+ (time outs?|out of resources?))+")
_REJECTED = re.compile(r"\d+ (parse|resolution/type) errors detected in .*")
_PLACED = re.compile(r"(?P<file>[^\s(][^(]*)?\((?P<line>\d+),-?\d+\): (?P<text>.*)")
_LABEL = re.compile(r"(Error|Warning|Related location|Timed out on|Out of resource on)( BP\d+)?:? ?")
_OUT_OF_TIME = re.compile(r"(Error: )?Verification (of '.*' timed out|out of resource)|Timed out on|Out of resource on")
_FAULT = re.compile(
    r"^(CLI: Error|\*\*\* |Stack overflow)|prover error|unhandled exception|internal error occurred", re.IGNORECASE
)
# Dafny 2.3 always sets this option, which Z3 has since dropped.
_HARMLESS = re.compile(r"Prover error: line \d+ column \d+: unknown parameter 'model_compress'")
# It says this if the resource limit runs out while Z3 is still reading the text.
_EXHAUSTED = re.compile(r"Prover error: .*(push canceled|max\. resource limit exceeded).*")


def read_report(status: int, stdout: str, stderr: str, log: str | None) -> DafnyReport:
    """Judge a finished run by its exit status, its output and its log (CSV on 4, XML on 2.3; None if it wrote none).

    A run with both an error and a time-out is not proved, as more time would not mend it.
    """
    lines = _lines(stdout)
    messages = read_messages(stdout)
    has_error = any(not message.warning for message in messages)

    def failure(cause: str) -> DafnyReport:
        return DafnyReport(ProofOutcome.TOOL_FAILURE, messages, cause[:300])

    faults = [line for line in lines + _lines(stderr) if _FAULT.search(line) and not _HARMLESS.fullmatch(line)]
    if status < 0:
        return failure(": ".join([f"Dafny was ended by signal {-status}", *faults[:1]]))
    if faults and all(map(_EXHAUSTED.fullmatch, faults)):
        return DafnyReport(ProofOutcome.GAVE_UP, messages, "the solver reached its limit")
    if faults:
        return failure(faults[0])
    if status == 2 and has_error and any(map(_REJECTED.fullmatch, lines)):
        return DafnyReport(ProofOutcome.NOT_PROVED, messages)

    summaries = [found for line in lines if (found := _SUMMARY.fullmatch(line))]
    if len(summaries) != 1:
        said = _lines(stderr)[:1] or lines[-1:]
        return failure(": ".join([f"Dafny exited with status {status} and no clear verdict", *said]))
    [summary] = summaries
    errors, rest = int(summary["errors"]), summary["rest"]
    members = _read_log(log)

    if status == 0 and errors == 0 and not rest and not has_error:
        if members is None:
            return failure("Dafny reported a proof, but its log is missing or unreadable")
        if not all(member.passed for member in members):
            return failure("Dafny reported a proof, but its log records a failure")
        return DafnyReport(ProofOutcome.PROVED, messages, members=members)
    if sum(not message.warning for message in messages) < errors + sum(map(int, re.findall(r"\d+", rest))):
        members = None
    if status == 4 and errors > 0 and (not rest or _GAVE_UP.fullmatch(rest)):
        return DafnyReport(ProofOutcome.NOT_PROVED, messages, members=members)
    if status == 4 and _GAVE_UP.fullmatch(rest):
        return DafnyReport(ProofOutcome.GAVE_UP, messages, "the solver reached its limit", members)
    return failure(f"Dafny exited with status {status} after `{summary[0]}`")


def read_messages(stdout: str) -> tuple[DafnyMessage, ...]:
    """The errors and warnings in Dafny's output, in its order."""
    messages: list[DafnyMessage] = []
    for placed in filter(None, map(_PLACED.fullmatch, _lines(stdout))):
        line = int(placed["line"]) if placed["file"] == PROGRAM_FILE else 0
        labelled = placed["text"]
        text = labelled[label.end() :] if (label := _LABEL.match(labelled)) else labelled
        if labelled.startswith("Related location"):
            if messages and line:
                messages[-1] = replace(messages[-1], related=(*messages[-1].related, (line, text)))
        elif not labelled.startswith(("Related message", "Info")):
            messages.append(
                DafnyMessage(line, text, (), labelled.startswith("Warning"), bool(_OUT_OF_TIME.match(labelled)))
            )
    return tuple(messages)


def _read_log(log: str | None) -> tuple[MemberResult, ...] | None:
    """None if this is not a log."""
    log = (log or "").removeprefix("\ufeff")
    try:
        if log.startswith("TestResult.DisplayName,TestResult.Outcome"):
            rows = csv.reader(_lines(log)[1:])
            return tuple(MemberResult(row[0], row[1:2] == ["Passed"], _seconds("".join(row[2:3]))) for row in rows)
        root = ElementTree.fromstring(log)
    except (csv.Error, ElementTree.ParseError):
        return None
    return tuple(map(_legacy_member, root.iter("method"))) if root.tag == "boogie" else None


def _legacy_member(element: ElementTree.Element) -> MemberResult:
    ends = list(element.iter("conclusion"))
    seconds = max((_seconds(end.get("duration", "")) for end in ends), default=math.inf)
    return MemberResult(element.get("name", ""), {end.get("outcome") for end in ends} == {"correct"}, seconds)


def _seconds(duration: str) -> float:
    """Of `00:00:05.1` or `5.1`. What cannot be read counts as endless."""
    try:
        return sum(float(part) * 60.0**i for i, part in enumerate(reversed(duration.replace(",", ".").split(":"))))
    except ValueError:
        return math.inf


def _lines(output: str) -> list[str]:
    # Not `splitlines`, which also breaks at characters that a quoted string may hold.
    return [line.rstrip() for line in output.split("\n") if line.strip()]


Message = DafnyMessage  # MOVED
Outcome = ProofOutcome  # MOVED
