"""Reads what a run of Dafny 4 or 2.3 left behind. Whatever is not plainly a proof is not one."""

import csv
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum

from severa.proof import dafny2

PROGRAM_FILE = "p.dfy"
_NEAR_THE_CLOCK = 0.9
"""A proof that failed after this share of the clock's limit may have been stopped by the clock."""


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
        related = tuple((place(line), note) for line, note in self.related)
        return replace(self, line=place(self.line), related=related)


@dataclass(frozen=True)
class MemberResult:
    """A row of Dafny's log: how the proof of one declaration went."""

    name: str
    passed: bool
    seconds: float


@dataclass(frozen=True)
class DafnyReport:
    """What one run of Dafny said of one text."""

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
        return accounted and all(member.seconds < _NEAR_THE_CLOCK * clock_limit for member in failed)


_SUMMARY = re.compile(r"Dafny program verifier finished with \d+ verified, (?P<errors>\d+) errors?(?P<rest>(, .*)?)")
# The end of a summary, such as `, 1 time out, 2 out of resource`.
_GAVE_UP = re.compile(r"(, \d+ (time outs?|out of resources?))+")
_REJECTED = re.compile(r"\d+ (parse|resolution/type) errors detected in .*")
# A message with its place, such as `p.dfy(12,4): Error: assertion might not hold`.
_PLACED = re.compile(r"(?P<file>[^\s(][^(]*)?\((?P<line>\d+),-?\d+\): (?P<text>.*)")
_LABEL = re.compile(r"(Error|Warning|Related location|Timed out on|Out of resource on)( BP\d+)?:? ?")
_OUT_OF_TIME = re.compile(r"(Error: )?Verification (of '.*' timed out|out of resource)|Timed out on|Out of resource on")
_TOOL_ERROR = re.compile(
    r"^(CLI: Error|\*\*\* |Stack overflow)|prover error|unhandled exception|internal error occurred", re.IGNORECASE
)
_REACHED_LIMIT = "the solver reached its limit"
# Dafny's exit statuses.
_VERIFIED = 0
_REJECTED_TEXT = 2
_NOT_VERIFIED = 4


def read_report(status: int, stdout: str, stderr: str, log: str | None) -> DafnyReport:
    """Judge a finished run by its exit status, its output and its log (CSV on 4, XML on 2.3; None if it wrote none).

    A run with both an error and a time-out is not proved, as more time would not fix it.
    """
    lines = _lines(stdout)
    messages = read_messages(stdout)
    error_messages = sum(not message.warning for message in messages)

    def failure(*causes: str) -> DafnyReport:
        return DafnyReport(ProofOutcome.TOOL_FAILURE, messages, ": ".join(causes)[:300])

    # A crash comes before all else: after one, nothing that Dafny printed can be believed.
    tool_errors = [line for line in lines + _lines(stderr) if _is_tool_error(line)]
    if status < 0:
        return failure(f"Dafny was ended by signal {-status}", *tool_errors[:1])
    if tool_errors and all(map(dafny2.EXHAUSTED_ERROR.fullmatch, tool_errors)):
        return DafnyReport(ProofOutcome.GAVE_UP, messages, _REACHED_LIMIT)
    if tool_errors:
        return failure(tool_errors[0])
    if status == _REJECTED_TEXT and error_messages and any(map(_REJECTED.fullmatch, lines)):
        return DafnyReport(ProofOutcome.NOT_PROVED, messages)

    # A summary must be a whole line, and the only one: a second could only be text that Dafny has echoed.
    summaries = [found for line in lines if (found := _SUMMARY.fullmatch(line))]
    if len(summaries) != 1:
        last_words = _lines(stderr)[:1] or lines[-1:]
        return failure(f"Dafny exited with status {status} and no clear verdict", *last_words)
    [summary] = summaries
    errors = int(summary["errors"])
    other_counts = summary["rest"]  # such as `, 1 time out`
    members = _read_log(log)

    # This is the only way to a proof: the status, the summary, the messages and the log must all agree.
    if status == _VERIFIED and errors == 0 and not other_counts and not error_messages:
        if members is None:
            return failure("Dafny reported a proof, but its log is missing or unreadable")
        if not all(member.passed for member in members):
            return failure("Dafny reported a proof, but its log records a failure")
        return DafnyReport(ProofOutcome.PROVED, messages, members=members)

    # It is not a proof. What is left is to tell "no" from "could not tell".
    counted_failures = errors + sum(map(int, re.findall(r"\d+", other_counts)))
    if error_messages < counted_failures:
        members = None  # Some failure has no message, so it could not be laid at the right unit.
    gave_up = _GAVE_UP.fullmatch(other_counts)
    if status == _NOT_VERIFIED and errors > 0 and (gave_up or not other_counts):
        return DafnyReport(ProofOutcome.NOT_PROVED, messages, members=members)
    if status == _NOT_VERIFIED and gave_up:
        return DafnyReport(ProofOutcome.GAVE_UP, messages, _REACHED_LIMIT, members)
    return failure(f"Dafny exited with status {status} after `{summary[0]}`")


def _is_tool_error(line: str) -> bool:
    return bool(_TOOL_ERROR.search(line)) and not dafny2.HARMLESS_ERROR.fullmatch(line)


def read_messages(stdout: str) -> tuple[DafnyMessage, ...]:
    """The errors and warnings in Dafny's output, in its order."""
    messages: list[DafnyMessage] = []
    for printed in _lines(stdout):
        placed = _PLACED.fullmatch(printed)
        if not placed:
            continue
        line = int(placed["line"]) if placed["file"] == PROGRAM_FILE else 0
        labelled = placed["text"]
        label = _LABEL.match(labelled)
        text = labelled[label.end() :] if label else labelled
        if labelled.startswith("Related location"):
            if messages and line:  # It belongs to the message before it.
                messages[-1] = replace(messages[-1], related=(*messages[-1].related, (line, text)))
        elif not labelled.startswith(("Related message", "Info")):
            # Whatever is not plainly a warning is an error.
            warning = labelled.startswith("Warning")
            timed_out = bool(_OUT_OF_TIME.match(labelled))
            messages.append(DafnyMessage(line, text, warning=warning, timed_out=timed_out))
    return tuple(messages)


def _read_log(log: str | None) -> tuple[MemberResult, ...] | None:
    """The rows of either version's log. None if this is not a log."""
    log = (log or "").removeprefix("\ufeff")
    is_csv = log.startswith("TestResult.DisplayName,TestResult.Outcome")
    rows = _csv_rows(log) if is_csv else dafny2.log_rows(log)
    if rows is None:
        return None
    return tuple(
        MemberResult(name, passed, seconds=max(map(_seconds, durations), default=math.inf))
        for name, passed, durations in rows
    )


def _csv_rows(log: str) -> list[tuple[str, bool, list[str]]] | None:
    """Each row's name, whether it passed, and its duration if it has one."""
    try:
        # Slices, so that a short row counts as failed and as endless.
        return [(row[0], row[1:2] == ["Passed"], row[2:3]) for row in csv.reader(_lines(log)[1:])]
    except csv.Error:
        return None


def _seconds(duration: str) -> float:
    """The seconds in `00:00:05.1` or `5.1`. What cannot be read counts as endless."""
    parts = duration.replace(",", ".").split(":")  # The decimal mark is the locale's.
    try:
        return sum(float(part) * 60.0**power for power, part in enumerate(reversed(parts)))
    except ValueError:
        return math.inf


def _lines(output: str) -> list[str]:
    # Not `splitlines`, which also breaks at characters that a quoted string may hold.
    return [line.rstrip() for line in output.split("\n") if line.strip()]
