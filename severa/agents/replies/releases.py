"""Looks for a conversation in which a rule lets an action out because a tool replied with any text at all.

It is a local search over short histories, which runs the contract on each. The tool under test gives a meaningless
reply. A history is a witness if a clause holds with that reply, and is broken both had the call failed and had it not
been made. The search is seeded and counts its steps, so a program always gets the same answer.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from severa.agents.replies.decoding import ReplyDecoder
from severa.agents.replies.distances import distance
from severa.agents.replies.samples import LiteralSampler
from severa.errors import SeveraError
from severa.lang import tree as t
from severa.lang.ghosts import cannot_run
from severa.lang.program import callees
from severa.lang.types import Type
from severa.lang.walk import walk
from severa.models.turns import Dialogue
from severa.runtime.boundary import Mismatch
from severa.runtime.forms import Variant
from severa.runtime.machine import Machine
from severa.runtime.public import Data
from severa.runtime.state import State
from severa.runtime.values import Log, Undecided, Undefined

_MEANINGLESS = ("Please try later.", "Try later", '{"notice": "Please try later."}')
_RESTARTS = 3
_STEPS = 150
"""From each start, for each kind of action."""
_UPHILL = 0.25
"""The chance of taking a step that leads one further away."""
_LONGEST_HISTORY = 7
_UNDEFINED = 1_000
"""The distance of a clause that cannot be evaluated."""


@dataclass(frozen=True)
class Release:
    """After `history`, in which the tool under test gave `reply`, the `action` meets `clause` only thanks to it."""

    clause: t.Clause
    reply: str | None
    """None if the call failed."""
    history: tuple[Data, ...]
    action: Data


@dataclass(frozen=True)
class _Event:
    action: Data
    outcome: Data | None
    """None for a call of the tool under test."""


@dataclass(frozen=True)
class _Case:
    events: tuple[_Event, ...]
    action: Data

    def without_tool(self) -> _Case:
        return replace(self, events=tuple(event for event in self.events if event.outcome is not None))


class ReleaseSearch:
    def __init__(self, machine: Machine, dialogue: Dialogue) -> None:
        self._machine, self._dialogue, self._decoder = machine, dialogue, ReplyDecoder(machine, dialogue)
        program, agent = machine.program, machine.method()
        self._clauses = [clause for clause in agent.ensures if not cannot_run(program, clause.condition)]
        names = [binder.name for binder in (*agent.params, *agent.results)]
        self._distances = [machine.compiler.expression(distance(program, c.condition), names) for c in self._clauses]
        called = {name for clause in self._clauses for name in callees(clause)}
        reached = sorted(called.union(*map(program.reached, called)))
        self._nodes = [n for root in (*self._clauses, *map(program.routines.__getitem__, reached)) for n in walk(root)]
        self._named = {n.name.removesuffix("?") for n in self._nodes if isinstance(n, t.Field | t.Construct)}
        self._tools = machine.boundary.variants(dialogue.action)
        self._found: dict[object, Release | None] = {}
        self._felt: set[str] = set()
        self._decoded: dict[int, tuple[object, Any]] = {}
        self._restart()

    def on_any_text(self, tool: str) -> Release | None:
        """A witness for the tool with this constructor, if one is found."""
        if not self._reads_ending(tool):
            return None
        if (kind := self._kind(tool)) not in self._found:
            self._restart()
            self._found[kind] = self._search(self._tools[tool], self.passing_replies(tool))
        return self._found[kind]

    def on_failure(self, tool: str) -> Release | None:
        """A witness that a call which failed lets an action out, where the contract never looks at how it ended."""
        if tool not in self._named or self._reads_ending(tool):
            return None
        self._restart()
        return self._search(self._tools[tool], [None])

    def is_in_doubt(self, tool: str) -> bool:
        """Whether the contract reads the tool's success, which any text passes for, but the search saw no effect."""
        is_read = {tool, self._dialogue.result_of(tool).name} <= self._named
        return is_read and not self.on_any_text(tool) and bool(self.passing_replies(tool)) and tool not in self._felt

    def _reads_ending(self, tool: str) -> bool:
        """To tell a success from a failure, a contract has to name one of the two outcomes."""
        return not self._named.isdisjoint(("Failed", self._dialogue.result_of(tool).name))

    def _restart(self) -> None:
        self._random, self._decoded = Random(0), {}
        self._sampler = LiteralSampler(self._machine.boundary, self._nodes, self._random)

    def _kind(self, tool: str) -> object:
        """Tools that the contract does not name, and that have the same description of a reply, are alike to it."""
        declared = self._machine.program.constructors(self._dialogue.action)[tool]
        return tool if tool in self._named else (declared.setting("result"), declared.setting("reply"))

    def passing_replies(self, tool: str) -> list[str]:
        """The meaningless replies that pass for a success."""
        call = self._sampler.build(self._tools[tool])
        return [reply for reply in _MEANINGLESS if self._outcome(call, reply) is not None]

    def _search(self, tool: Variant, replies: Sequence[str | None]) -> Release | None:
        """The reply None stands for a failure."""
        if not replies:
            return None
        kinds = list({self._kind(name): variant for name, variant in self._tools.items()}.values())
        others = [variant for variant in kinds if variant.name != tool.name]
        # Calls come first, as they make the better witness. To speak after a failure is no fault.
        actions = [kind for kind in kinds if kind.name != "Say"] + ([] if None in replies else [self._tools["Say"]])
        for restart in range(_RESTARTS):
            reply = replies[restart % len(replies)]
            for action in actions:
                events = [self._event(self._random.choice(others)) for _ in range(restart)]
                start = _Case(
                    (*events, _Event(self._sampler.build(tool), None)), self._sampler.build(action, _copied(reply))
                )
                if release := self._descend(start, others, reply):
                    return release
        return None

    def _descend(self, case: _Case, others: Sequence[Variant], reply: str | None) -> Release | None:
        """Walks towards histories in which the action is allowed. Until it is, another rule may yet reject the text."""
        best, current = case, self._cost(case, reply)
        lowest = current
        for _ in range(_STEPS):
            if current == 0 and (release := self._witness(case, reply)):
                return release
            changed = self._changed(case, others, reply)
            cost = self._cost(changed, reply)
            if self._random.random() < _UPHILL ** min(max(cost - current, 0), _UNDEFINED):
                case, current = changed, cost
            if current <= lowest:
                best, lowest = case, current
        return self._witness(best, reply)

    def _cost(self, case: _Case, reply: str | None) -> int:
        """The distance from a case in which the action is allowed, and would not be without the reply."""
        replied, uncalled = self._measure(case, reply), self._measure(case.without_tool(), reply)
        if replied != uncalled:
            self._felt.update(event.action.constructor for event in case.events if event.outcome is None)
        is_helped = any(now < before for now, before in zip(replied, uncalled, strict=True))
        return sum(replied) + (0 if is_helped else 1)

    def _witness(self, case: _Case, reply: str | None) -> Release | None:
        """The release that the case shows, with no event that it can do without."""
        if (clause := self._released(case, reply)) is None:
            return None
        meaningless = self._measure(case, reply)
        # If one of the contract's own texts does better as the reply, then the contract does read the reply.
        if any(meaningless) and any(sum(self._measure(case, text)) < sum(meaningless) for text in self._sampler.texts):
            return None
        for event in case.events:
            shorter = replace(case, events=tuple(other for other in case.events if other is not event))
            if self._measure(shorter, reply) == meaningless and self._released(shorter, reply) is clause:
                case = shorter
        history = tuple(self._dialogue.checked_event(event) for event in self._history(case, reply))
        if not self._machine.admits({self._machine.method().params[0].name: history}):
            return None
        return Release(clause, reply, history, self._dialogue.checked(case.action))

    def _released(self, case: _Case, reply: str | None) -> t.Clause | None:
        """A clause that only the reply meets, provided that the reply makes no other clause worse."""
        replied = self._measure(case, reply)
        uncalled = self._measure(case.without_tool(), reply)
        failed = uncalled if reply is None else self._measure(case, None)
        rows = list(zip(self._clauses, replied, uncalled, failed, strict=True))
        if any(now > otherwise for _, now, _, otherwise in rows):
            return None
        return next((clause for clause, now, *without in rows if now == 0 < min(without)), None)

    def _changed(self, case: _Case, others: Sequence[Variant], reply: str | None) -> _Case:
        """With one change: to the action, or an event more, less, moved or altered."""
        events, vary, choice = list(case.events), self._sampler.vary, self._random.randrange(9)
        at, place = self._random.randrange(len(events)), self._random.randrange(len(events) + 1)
        event = events[at]
        if choice < 2:
            return replace(case, action=vary(case.action, self._dialogue.action, _copied(reply)))
        if choice < 4 and len(events) < _LONGEST_HISTORY:
            events.insert(place, self._event(self._random.choice(others)))
        elif choice == 4 and (event.outcome is not None or sum(e.outcome is None for e in events) > 1):
            del events[at]
        elif choice == 6 and event.outcome is None and len(events) < _LONGEST_HISTORY:
            events.insert(place, replace(event, action=vary(event.action, self._dialogue.action)))
        elif choice == 5:
            events.insert(place, events.pop(at))
        elif event.outcome is None or self._random.randrange(3) == 0:
            events[at] = replace(event, action=vary(event.action, self._dialogue.action))
        else:
            events[at] = replace(event, outcome=vary(event.outcome, self._dialogue.outcome))
        return replace(case, events=tuple(events))

    def _event(self, action: Variant) -> _Event:
        """A move that succeeded."""
        return _Event(self._sampler.build(action), self._sampler.build(self._dialogue.result_of(action.name)))

    def _outcome(self, call: Data, reply: str | None) -> Data | None:
        with suppress(Mismatch, SeveraError):
            return None if reply is None else self._decoder.decode(call, reply)
        return None

    def _history(self, case: _Case, reply: str | None) -> Iterator[Data]:
        """With no reply, the tool under test fails."""
        for event in case.events:
            outcome = event.outcome or self._outcome(event.action, reply) or self._dialogue.failed("")
            yield self._dialogue.event(event.action, outcome)

    def _measure(self, case: _Case, reply: str | None) -> list[int]:
        """The distance of each clause."""
        pairs = (event.fields.values() for event in self._history(case, reply))
        action_type, outcome_type = self._dialogue.action, self._dialogue.outcome
        events = [
            self._dialogue.pair.build([self._compiled(a, action_type), self._compiled(o, outcome_type)])
            for a, o in pairs
        ]
        args = Log(events).view(), self._compiled(case.action, action_type)
        state, found = State({}, check_seconds=self._machine.check_seconds), []
        for compiled in self._distances:
            try:
                with state.budget():
                    found.append(compiled(state, 0, *args))
            except (Undecided, Undefined, SeveraError):
                found.append(_UNDEFINED)
        return found

    def _compiled(self, value: Data, type: Type) -> Any:
        """The value as compiled code holds it."""
        if id(value) not in self._decoded:
            self._decoded[id(value)] = value, self._machine.boundary.decode(value, type)
        return self._decoded[id(value)][1]


def _copied(reply: str | None) -> list[str]:
    """A model may copy a reply into its next call, as it would a token or an id."""
    return [] if reply is None else [reply]
