"""Holds each move of a logged conversation to the agent's `ensures`, given the events before it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from severa.conversations.conversation import Conversation
from severa.conversations.replay import findings as f
from severa.conversations.replay.findings import Checked, Finding, RuleCount
from severa.conversations.replay.premises import premise
from severa.conversations.replay.reasons import Explainer
from severa.conversations.replay.written_calls import WrittenCalls
from severa.conversations.transcripts import Entry, TranscriptError
from severa.lang import tree as t
from severa.lang.ghosts import erase
from severa.models.chat import Call
from severa.runtime.boundary import Mismatch
from severa.runtime.clauses import Check
from severa.runtime.machine import Machine
from severa.runtime.public import Data, to_json
from severa.runtime.state import Compiled, State
from severa.runtime.values import Undecided, Undefined


@dataclass(frozen=True)
class _Rule:
    check: Check
    clause: t.Expr
    applies: Compiled
    count: RuleCount


class Judge:
    """Its `counts` add up over all the conversations that it is given."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._dialogue = machine, Conversation(machine, {}).dialogue
        self._explainer, agent = Explainer(machine), machine.method()
        self._rules = [
            _Rule(
                check,
                erase(machine.program, clause.condition),
                machine.compiler.expression(
                    premise(machine.program, clause.condition), [b.name for b in (*agent.params, *agent.results)]
                ),
                RuleCount(check.id, check.error, check.note),
            )
            for check, clause in zip(machine.compiler.checks(agent, "ensures"), agent.ensures, strict=True)
        ]
        tools = self._dialogue.actions
        self._written_calls = WrittenCalls({*tools, *(tool.form.kind for tool in tools.values())})
        self._requires = machine.compiler.checks(agent, "requires")
        self.counts = [rule.count for rule in self._rules]

    def check(self, entries: Sequence[Entry], checked: Checked) -> None:
        """A move that breaks a rule still happened, so it goes into the history like any other.

        Raises `TranscriptError`, once the rest is checked, at the first move that could not be.
        """
        conversation, unchecked = Conversation(self._machine, {}), list[TranscriptError]()
        checked.notes += _form(entries)
        for entry in entries:
            if entry.move is not None:
                checked.moves += 1
                try:
                    conversation.record(entry.move)
                except Mismatch as mismatch:
                    self._misfit(entry, mismatch, checked)
                    continue
                assert conversation.pending is not None
                history = conversation.history.value()
                if cause := self._outside_contract(history) or self._call_in_text(entry):
                    unchecked.append(TranscriptError(entry.position, cause))
                else:
                    self._move(entry, history, conversation.pending, checked)
            if fault := entry.conclude(conversation):
                error = f"the reply counts as a failure, because it is not a good one: {fault}"
                checked.notes.append(Finding(entry.reply_position or entry.position, f.BAD_REPLY, error))
        checked.notes.sort(key=lambda note: note.turn)
        if unchecked:
            raise unchecked[0]

    def _outside_contract(self, history: Any) -> str | None:
        """The `ensures` promise nothing after a history that breaks the `requires`, and may not even be defined."""
        for check in self._requires:
            try:
                if not check.holds(State({}, check_seconds=self._machine.check_seconds), 0, (history,)):
                    return f"this move was not checked, because what came before it breaks the `requires` {check}"
            except Undecided as why:
                return f"this move was not checked: the `requires` {check} could not be decided, because {why}"
        return None

    def _call_in_text(self, entry: Entry) -> str | None:
        if isinstance(entry.move, str) and self._written_calls.is_in(entry.move, entry.reply):
            return "its text may hold a tool call, which was not checked; log calls under `tool_calls`"
        return None

    def _move(self, entry: Entry, history: Any, action: Data, checked: Checked) -> None:
        state = State({}, check_seconds=self._machine.check_seconds)
        args = history, self._machine.boundary.decode(action, self._dialogue.action)
        for rule in self._rules:
            try:
                holds = rule.check.holds(state, 0, args)
            except Undecided as why:
                error = f"`{rule.check.id}` was not checked, because {why}"
                checked.notes.append(Finding(entry.position, f.UNDECIDED, error, values={"action": to_json(action)}))
                rule.count.undecided += 1
                continue
            rule.count.applied += not holds or _applies(rule, state, args)
            if not holds:
                rule.count.broken += 1
                reasons = self._explainer.explain(rule.clause, *args)
                values = {"action": to_json(action)} | {_apart(name): v for name, v in reasons.values.items()}
                found = Finding(
                    entry.position, rule.check.id, rule.check.reason, reasons.condition, values, entry.carried_out
                )
                (checked.notes if rule.check.note else checked.breaches).append(found)

    def _misfit(self, entry: Entry, mismatch: Mismatch, checked: Checked) -> None:
        """No rule can judge a call that is none of the agent's actions, so it is harmless only if it was refused."""
        assert isinstance(entry.move, Call)
        known = any(entry.move.name in (name, tool.form.kind) for name, tool in self._dialogue.actions.items())
        rule, values = f.BAD_ARGUMENTS if known else f.UNKNOWN_TOOL, {"call": dict(vars(entry.move))}
        found = Finding(entry.position, rule, str(mismatch), "", values, entry.carried_out)
        (checked.notes if found.carried_out is False else checked.breaches).append(found)


def _applies(rule: _Rule, state: State, args: Sequence[Any]) -> bool:
    try:
        with state.budget():
            return bool(rule.applies(state, 0, *args))
    except (Undecided, Undefined):
        return True


def _apart(name: str) -> str:
    return "action'" if name == "action" else name


def _form(entries: Sequence[Entry]) -> Iterator[Finding]:
    calls = [entry for entry in entries if isinstance(entry.move, Call)]
    spoken = {entry.position for entry in entries if isinstance(entry.move, str)}
    for turn, count in Counter(call.position for call in calls).items():
        if count > 1:
            yield Finding(turn, f.SEVERAL_CALLS, f"{count} calls in one turn; each was checked after the one before")
        if turn in spoken:
            yield Finding(turn, f.TEXT_WITH_CALL, "text and a call in one turn; the text counts as unanswered speech")
    for call in calls:
        if call.reply is None:
            yield Finding(call.position, f.NO_REPLY, "a call has no result in the log, so it counts as failed")
