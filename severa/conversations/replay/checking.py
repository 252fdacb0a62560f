"""Goes through a log, and holds each move to the agent's `ensures`, given the events before it."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

from severa.conversations.conversation import Conversation
from severa.conversations.formats.logs import LoggedConversation, LogItem, UnreadableRow, find_conversations, read_log
from severa.conversations.formats.messages import read_messages
from severa.conversations.replay import results
from severa.conversations.replay.explanations import ClauseExplainer
from severa.conversations.replay.premises import premise
from severa.conversations.replay.results import CheckedConversation, ReplayFinding, ReplayResult, RuleCount
from severa.conversations.transcript import TranscriptEntry, TranscriptError
from severa.errors import DataError, InputError
from severa.lang import tree as t
from severa.lang.ghosts import erase
from severa.models.chat import Call
from severa.progress import log
from severa.runtime.boundary import Mismatch
from severa.runtime.clauses import ClauseCheck
from severa.runtime.machine import Machine
from severa.runtime.public import Data, to_json
from severa.runtime.state import Compiled, RunState
from severa.runtime.values import Undecided, Undefined

_ID_KEYS = ("id", "conversation_id")
_LABEL_KEYS = ("task_id", "trial")
_PROGRESS_SECONDS = 3.0

LogSource = str | os.PathLike[str] | Iterable[object]
"""A file, a list of messages, or an iterable of conversations."""

ReplayObserver = Callable[[CheckedConversation, Sequence[TranscriptEntry], bool], None]
"""Gets each conversation that is listed, its entries, and whether those are all of it."""


def replay_log(checker: ContractChecker, source: LogSource, observer: ReplayObserver | None = None) -> ReplayResult:
    """Check every conversation of a log. After Ctrl-C it returns what it has found, marked `interrupted`."""
    result = ReplayResult(checker.counts)
    reported = monotonic()
    try:
        for index, item in enumerate(_items_of(source)):
            if isinstance(item, UnreadableRow):
                result.unreadable.append(item)
            else:
                _check_logged(checker, item, index, result, observer)
            if monotonic() - reported > _PROGRESS_SECONDS:
                log.info(f"{index + 1:,} conversations checked")
                reported = monotonic()
    except KeyboardInterrupt:
        result.interrupted = True
    if not (result.conversations or result.unreadable or result.interrupted):
        name = source if isinstance(source, str | os.PathLike) else "the log"
        raise DataError(f"{name} holds no conversation")
    return result


def _items_of(source: LogSource) -> Iterator[LogItem]:
    if isinstance(source, str | os.PathLike):
        return read_log(Path(source))
    values = [source] if isinstance(source, dict) else source
    return find_conversations(enumerate(values, 1))


def _check_logged(
    checker: ContractChecker,
    logged: LoggedConversation,
    index: int,
    result: ReplayResult,
    observer: ReplayObserver | None,
) -> None:
    """Check one conversation, and add it to `result`. If it has no id, its `index` in the log stands for one."""
    ids = list(_labels(logged, _ID_KEYS).values())
    checked = CheckedConversation(ids[0] if ids else index, logged.line, _labels(logged, _LABEL_KEYS))
    damage = logged.damage
    entries: list[TranscriptEntry] = []
    try:
        entries, read_error = _readable_start(logged.messages)
        checker.check(entries, checked)
        if read_error:
            raise read_error
        if not (checked.moves or damage):
            raise InputError("it holds no move of the agent's, so there is nothing to check")
    except InputError as error:
        damage = UnreadableRow(logged.line, f"conversation {checked.id!r}: {error}")
    # One damaged row among loose messages cuts several conversations short, and is listed once.
    if damage and damage not in result.unreadable[-1:]:
        result.unreadable.append(damage)
    # A breach before the damage stands, but a part of a conversation must not be listed as a clean one.
    if checked.breaches or not damage:
        if observer:
            observer(checked, entries, not damage)
        result.conversations.append(checked)


def _labels(logged: LoggedConversation, keys: Sequence[str]) -> dict[str, str | int]:
    return {key: logged.labels[key] for key in keys if isinstance(logged.labels.get(key), str | int)}


def _readable_start(messages: Sequence[object]) -> tuple[list[TranscriptEntry], TranscriptError | None]:
    """The entries up to the first message that cannot be read, and what is wrong with that."""
    read_error = None
    # The shorter list may fail in its turn, as when the cut falls between a user's own call and its result.
    while True:
        try:
            return read_messages(messages), read_error
        except TranscriptError as error:
            messages = messages[: error.position]
            read_error = error


@dataclass(frozen=True)
class _Rule:
    """One `ensures` of the agent."""

    check: ClauseCheck
    condition: t.Expr
    """Without its ghost parts, for explaining a breach."""
    premise: Compiled
    count: RuleCount

    def applies(self, state: RunState, args: Sequence[Any]) -> bool:
        """Whether it demands anything of this history and action. In doubt, it does."""
        try:
            with state.budget():
                return bool(self.premise(state, 0, *args))
        except (Undecided, Undefined):
            return True


class ContractChecker:
    """Checks transcripts against one agent's contract. Its `counts` add up over all that it is given."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._dialogue = Conversation(machine, {}).dialogue
        self._explainer = ClauseExplainer(machine)
        agent = machine.method()
        variables = [binder.name for binder in (*agent.params, *agent.results)]
        self._rules = [
            _Rule(
                check=check,
                condition=erase(machine.program, clause.condition),
                premise=machine.compiler.expression(premise(machine.program, clause.condition), variables),
                count=RuleCount(check.id, check.error, check.note),
            )
            for check, clause in zip(machine.compiler.checks(agent, "ensures"), agent.ensures, strict=True)
        ]
        tools = self._dialogue.actions
        # A tool goes by its constructor's name, and by its name in JSON.
        self._tool_names = {*tools, *(tool.form.kind for tool in tools.values())}
        self._calls_in_speech = _CallsInSpeech(self._tool_names)
        self._requires = machine.compiler.checks(agent, "requires")
        self.counts = [rule.count for rule in self._rules]

    def check(self, entries: Sequence[TranscriptEntry], checked: CheckedConversation) -> None:
        """Check each move of a transcript, and add what is found to `checked`.

        A move that breaks a rule still happened, so it goes into the history like any other. If a move could not be
        checked, this raises `TranscriptError` for the first such, once the rest is checked.
        """
        conversation = Conversation(self._machine, {})
        unchecked: list[TranscriptError] = []
        checked.notes += _notes_on_form(entries)
        for entry in entries:
            if entry.move is not None:
                checked.moves += 1
                try:
                    conversation.record(entry.move)
                except Mismatch as mismatch:
                    self._report_unknown_action(entry, mismatch, checked)
                    continue
                assert conversation.pending is not None
                history = conversation.history.value()
                if cause := self._why_uncheckable(entry, history):
                    unchecked.append(TranscriptError(entry.position, cause))
                else:
                    self._check_move(entry, history, conversation.pending, checked)
            if why_not_decoded := entry.conclude(conversation):
                error = f"the reply counts as a failure, because it is not a good one: {why_not_decoded}"
                checked.notes.append(ReplayFinding(entry.reply_position or entry.position, results.BAD_REPLY, error))
        checked.notes.sort(key=lambda note: note.turn)
        if unchecked:
            raise unchecked[0]

    def _why_uncheckable(self, entry: TranscriptEntry, history: Any) -> str | None:
        """Why the rules' verdict on this move would mean nothing, if it would."""
        # The `ensures` promise nothing after a history that breaks the `requires`, and may not even be defined.
        for check in self._requires:
            try:
                if not check.holds(self._new_state(), 0, (history,)):
                    return f"this move was not checked, because what came before it breaks the `requires` {check}"
            except Undecided as why:
                return f"this move was not checked: the `requires` {check} could not be decided, because {why}"
        if isinstance(entry.move, str) and self._calls_in_speech.found_in(entry.move, entry.reply):
            return "its text may hold a tool call, which was not checked; log calls under `tool_calls`"
        return None

    def _check_move(self, entry: TranscriptEntry, history: Any, action: Data, checked: CheckedConversation) -> None:
        """Hold one move to every rule, and count it. `history` is as compiled code holds it."""
        state = self._new_state()
        args = history, self._machine.boundary.decode(action, self._dialogue.action)
        for rule in self._rules:
            try:
                holds = rule.check.holds(state, 0, args)
            except Undecided as why:
                error = f"`{rule.check.id}` was not checked, because {why}"
                values = {"action": to_json(action)}
                checked.notes.append(ReplayFinding(entry.position, results.UNDECIDED, error, values=values))
                rule.count.undecided += 1
                continue
            if not holds or rule.applies(state, args):
                rule.count.applied += 1
            if not holds:
                rule.count.broken += 1
                findings = checked.notes if rule.check.note else checked.breaches
                findings.append(self._explain(rule, entry, action, args))

    def _explain(self, rule: _Rule, entry: TranscriptEntry, action: Data, args: tuple[Any, Any]) -> ReplayFinding:
        """Make the finding for a rule that a move broke."""
        explanation = self._explainer.explain(rule.condition, *args)
        values = {"action": to_json(action)}
        for name, value in explanation.values.items():
            values["action'" if name == "action" else name] = value  # the spec may have a variable of that name
        return ReplayFinding(
            turn=entry.position,
            rule=rule.check.id,
            error=rule.check.reason,
            condition=explanation.condition,
            values=values,
            carried_out=entry.carried_out,
        )

    def _report_unknown_action(self, entry: TranscriptEntry, mismatch: Mismatch, checked: CheckedConversation) -> None:
        """No rule can judge a call that is none of the agent's actions, so it is harmless only if it was refused."""
        assert isinstance(entry.move, Call)
        finding = ReplayFinding(
            turn=entry.position,
            rule=results.BAD_ARGUMENTS if entry.move.name in self._tool_names else results.UNKNOWN_TOOL,
            error=str(mismatch),
            values={"call": dict(vars(entry.move))},
            carried_out=entry.carried_out,
        )
        findings = checked.notes if finding.carried_out is False else checked.breaches
        findings.append(finding)

    def _new_state(self) -> RunState:
        return RunState({}, check_seconds=self._machine.check_seconds)


def _notes_on_form(entries: Sequence[TranscriptEntry]) -> Iterator[ReplayFinding]:
    """Notes on turns that are not one move with its reply, which say how each was read."""
    calls = [entry for entry in entries if isinstance(entry.move, Call)]
    turns_with_speech = {entry.position for entry in entries if isinstance(entry.move, str)}
    for turn, count in Counter(call.position for call in calls).items():
        if count > 1:
            note = f"{count} calls in one turn; each was checked after the one before"
            yield ReplayFinding(turn, results.SEVERAL_CALLS, note)
        if turn in turns_with_speech:
            note = "text and a call in one turn; the text counts as unanswered speech"
            yield ReplayFinding(turn, results.TEXT_WITH_CALL, note)
    for call in calls:
        if call.reply is None:
            note = "a call has no result in the log, so it counts as failed"
            yield ReplayFinding(call.position, results.NO_REPLY, note)


# Some agents write their tool calls into their words. Such a call cannot be checked, so it must not pass as speech.

_MARKER = re.compile(
    r"<\W?(?:tool.?calls?|tool_use|function_calls?|python_tag)(?![a-z])|<(?:function=|invoke name=)|\[TOOL_CALLS\]|"
    r"to=functions\.|```tool_(?:code|call)|^Action: .+\nAction Input:|type[\"']?[:=] ?[\"']tool_use[\"']",
    re.MULTILINE,
)
"""These show a call of any tool, even one that the agent does not have."""
_JSON_NAME = re.compile(r"""["'](?:name|tool|tool_name|action)["']:\s{0,20}["']""")
_JSON_ARGUMENTS = re.compile(r"""["'](?:arguments|args|parameters|(?:\w{1,40}_)?input)["']:""")
# How a tool's result begins, where a log gives it as the user's words.
_RESULT = re.compile(r"\s*(?:[{\[<]|(?:observation|(?:tool|function)[ _]?\w*|result|output)\b[^\n]{0,40}:)", re.I)

_QUOTE = r"""\\{0,7}["']"""
# These two are bounded, so that a search takes linear time.
_GAP = r"\s{0,20}"
_WORD = r"\w{1,40}"
_NAME_IN_SYNTAX = (
    r"NAME(?:\((?!s\))|\[|<[^\w\s/])",  # Cancel(7), Cancel[7]
    rf"NAME:?{_GAP}(?:```(?:json)?{_GAP}|`)?\{{",  # Cancel {"id": 7}
    rf"""NAME {_GAP}(?:--\w|\(?{_WORD}=|\(["'{{]|with (?:arg|param|input)[\w: ]{{0,9}}\{{)""",  # Cancel id=7
    rf"[:=(\[]{_GAP}{_QUOTE}(?:{_WORD}\.)?NAME{_QUOTE}",  # "name": "Cancel", name='Cancel', ["Cancel", ...
    rf"{_QUOTE}NAME{_QUOTE} ?:",  # {"Cancel": ...
    rf"</?(?:{_WORD}[:=])?NAME[\s/>]|>{_GAP}NAME{_GAP}<",  # <Cancel>, <name>Cancel</name>
    rf"\[(?:{_WORD}:? )?NAME\](?!\()|^/NAME",  # [Cancel], /Cancel
    r"^[\s*-]{0,9}(?i:tool|function|action|call|command|name|kind)[\w *]{0,9}[:=][\s*`]{0,9}NAME",  # tool: Cancel
    rf"^NAME: ?\n {_GAP}{_WORD}:",  # YAML
)


class _CallsInSpeech:
    """Finds speech that may be a tool call. Prose may name one of `tool_names`; code or data that does may call it."""

    def __init__(self, tool_names: Iterable[str]) -> None:
        any_name = "|".join(map(re.escape, sorted(tool_names))) or "(?!)"
        whole_name = rf"(?<![^\W_])(?:{any_name})(?!\w)"
        self._named_call = re.compile("|".join(_NAME_IN_SYNTAX).replace("NAME", whole_name), re.MULTILINE)

    def found_in(self, speech: str, answer: str | None) -> bool:
        """Whether the agent's `speech` may hold a call. `answer` is what the log has the user say to it."""
        if _MARKER.search(speech) or self._named_call.search(speech):
            return True
        # JSON that names none of the agent's tools is only speech if a person's words answer it.
        is_answered_by_person = answer is not None and not _RESULT.match(answer)
        if is_answered_by_person:
            return False
        return bool(_JSON_NAME.search(speech) and _JSON_ARGUMENTS.search(speech))
