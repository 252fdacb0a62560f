"""Decides whether a contract can let an action out because a tool's error was taken for its success.

First, which errors pass for a success of the tool? If some do, each rule is compared on two histories: one in which
they are recorded as successes, and one in which those calls are `Failed`. That is harmless only if every action that
the first allows is shown to be allowed by the second. Whatever cannot be shown counts as a reliance.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from severa.conversations.replies.decoding import ReplyDecoder
from severa.conversations.replies.differences import Differences
from severa.conversations.replies.evaluation import Comparison, PairedEvaluator, Runner, Scope
from severa.conversations.replies.samples import error_replies, error_texts
from severa.conversations.replies.terms import FALSE, Pair, Tag, Term, Terms, TooComplex
from severa.errors import SeveraError
from severa.lang import tree as t
from severa.lang.program import Program, callees
from severa.lang.types import NAT, STRING, Type
from severa.lang.walk import walk
from severa.models.prompting.turns import Dialogue
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from severa.runtime.public import Data

_NEGATIVES = {
    "int": frozenset([-1, -2, -7, -100, -(10**12)]),
    "real": frozenset([Fraction(-1, 1000), Fraction(-1), Fraction(-(10**12))]),
}


@dataclass(frozen=True)
class Release:
    """A call of the tool under test may be what lets an action meet a clause."""

    clause: t.Clause | None = None
    """None, as is `action`, if the rules were too many or too tangled to follow."""
    action: str | None = None
    """Its constructor."""
    reply: str | None = None
    """The error that passed for a success, if one did."""


class Reliance:
    """Answers for one agent, by the constructors of its tools. Raises `UsageError` if a `{:reply}` is wrong."""

    def __init__(self, machine: Machine, dialogue: Dialogue) -> None:
        self._machine, self._dialogue, self._decoder = machine, dialogue, ReplyDecoder(machine, dialogue)
        self._runner, self._clauses = Runner(machine), machine.method().ensures
        self._nodes = _reached(machine.program, self._clauses)
        self._named = {n.name.removesuffix("?") for n in self._nodes if isinstance(n, t.Field | t.Construct)}
        self._passing: dict[str, dict[str, Any]] = {}

    def passing_errors(self, tool: str) -> Mapping[str, Any]:
        """The sample errors that pass for a success, each with its outcome as compiled code holds it."""
        if tool not in self._passing:
            self._passing[tool] = dict(self._passing_errors(tool))
        return self._passing[tool]

    def on_error(self, tool: str) -> Release | None:
        """What an error that passes for a success may let out. None if it is shown to let out nothing."""
        replies: dict[Any, str] = {}
        for reply, outcome in self.passing_errors(tool).items():
            replies.setdefault(outcome, reply)
        if not replies or self._release(tool, replies) is None:
            return None
        # Taken together, one error may meet one condition and another the next. So each is asked about alone.
        for outcome, reply in replies.items():
            if release := self._release(tool, [outcome]):
                return replace(release, reply=reply)
        return None

    def _release(self, tool: str, outcomes: Iterable[Any]) -> Release | None:
        try:
            return _Question(self._runner, self._dialogue, tool).on_error(frozenset(outcomes))
        except (TooComplex, RecursionError):
            return Release()

    def on_failure(self, tool: str) -> Release | None:
        """A call that a failed one lets out, where the rules name the tool and never look at how it ended."""
        if tool not in self._named or not self._named.isdisjoint(("Failed", self._dialogue.result_of(tool).name)):
            return None
        with suppress(TooComplex, RecursionError):
            return _Question(self._runner, self._dialogue, tool).on_failure()
        return None

    def _passing_errors(self, tool: str) -> Iterator[tuple[str, Any]]:
        boundary, dialogue, predicate = self._machine.boundary, self._dialogue, self._decoder.predicate(tool)
        nodes = self._nodes + _reached(self._machine.program, [predicate] if predicate else [])
        question = _Question(self._runner, dialogue, tool)
        call = Data(tool, {}, boundary.variants(dialogue.action)[tool].form)  # no type depends on the arguments
        for reply in error_replies(boundary, dialogue.result_of(tool), error_texts(self._machine.program, nodes)):
            with suppress(Mismatch, SeveraError):
                if (outcome := dialogue.outcome_of(call, reply)).constructor == "Failed":
                    continue
                compiled = boundary.decode(outcome, dialogue.outcome)
                if predicate and predicate.params[0].type == STRING:
                    self._decoder.check(call, outcome, reply)
                elif predicate and not question.may_hold(predicate, compiled):
                    continue
                yield reply, compiled


class _Question:
    """One analysis of one tool, with a budget of its own."""

    def __init__(self, runner: Runner, dialogue: Dialogue, tool: str) -> None:
        self._runner, self._dialogue, self._terms = runner, dialogue, Terms()
        agent = runner.program.agent
        assert agent
        self._agent, self._clauses = agent, agent.ensures
        constructors = Differences(runner.program, self._terms).constructors
        self._actions = {tag.name: (tag, types) for tag, types in constructors(dialogue.action).items()}
        self._outcomes = {tag.name: (tag, types) for tag, types in constructors(dialogue.outcome).items()}
        [self._event_tag] = constructors(agent.params[0].type.args[0])
        self._tool, self._tool_types = self._actions[tool]
        self._never_negative = set[int]()

    def on_error(self, outcomes: frozenset[Any]) -> Release | None:
        self._never_negative = {i for i in range(len(self._tool_types)) if self._is_never_negative(i)}

        def succeeded(source: Term) -> Term:
            return self._event(self._call(source), self._terms.one_of(outcomes, source))

        recorded = self._recorded(succeeded, self._failed)
        evaluator = PairedEvaluator(self._runner, self._terms, recorded)
        with_no_repeat = PairedEvaluator(self._runner, self._terms, recorded, self._is_new)
        against_speech = PairedEvaluator(self._runner, self._terms, self._recorded(succeeded, self._speech))
        for action in self._proposals():
            values = self._values(evaluator, action)
            for clause in self._clauses:
                if not self._is_released(values[clause], values):
                    continue
                # "Do not repeat a call that has just failed" may be lifted by an error, if a word to the user does too.
                is_about_retries = not self._builds_calls(clause) and not any(
                    self._is_released(self._value(other, clause, action), {})
                    for other in (with_no_repeat, against_speech)
                )
                if not is_about_retries:
                    return Release(clause, _constructor(action))
        return None

    def on_failure(self) -> Release | None:
        """Only where the call plainly permits: a rule that counts turns both permits and forbids."""
        evaluator = PairedEvaluator(self._runner, self._terms, self._recorded(self._failed, self._speech))
        for action in self._proposals():
            values = self._values(evaluator, action) if _constructor(action) != "Say" else {}
            for clause, value in values.items():
                if self._terms.implies(value.baseline, value.actual) and self._is_released(value, values):
                    return Release(clause, _constructor(action))
        return None

    def may_hold(self, predicate: t.Function, outcome: Any) -> bool:
        """Whether a predicate of an event may hold of this outcome, for some call that the reply does not just echo."""
        source = self._terms.make("reply")
        event = self._event(self._call(source), self._terms.one_of(frozenset([outcome]), source))
        with suppress(TooComplex, RecursionError):
            if predicate.body:
                evaluator = self._unpaired(_is_no_echo)
                holds = evaluator.value(predicate.body, Scope({predicate.params[0].name: Pair(event, event)}))
                return not self._terms.implies(holds.actual, FALSE)
        return True

    # Rules

    def _proposals(self) -> list[Term]:
        """An action of each kind. Calls come first, as they make the better example."""
        source = self._terms.make("proposal")
        kinds = sorted(self._actions.values(), key=lambda kind: kind[0].name == "Say")
        return [self._unknown(tag, types, source) for tag, types in kinds]

    def _value(self, evaluator: PairedEvaluator, clause: t.Clause, action: Term, history: Pair | None = None) -> Pair:
        names = self._agent.params[0].name, self._agent.results[0].name
        variables = dict(zip(names, [history or evaluator.history(), Pair(action, action)], strict=True))
        return evaluator.value(clause.condition, Scope(variables))

    def _values(self, evaluator: PairedEvaluator, action: Term) -> dict[t.Clause, Pair]:
        return {clause: self._value(evaluator, clause, action) for clause in self._clauses}

    def _is_released(self, value: Pair, others: Mapping[t.Clause, Pair]) -> bool:
        """Whether a clause may be met only in the actual history, while the others are met there too."""
        if self._terms.implies(*value):
            return False
        premises = [value.actual, *(other.actual for other in others.values() if other.differs)]
        return not self._terms.implies(self._terms.conjunction(premises), value.baseline)

    def _is_never_negative(self, position: int) -> bool:
        """Whether the rules refuse a call in which this argument is, so that a sum of them can only grow."""
        if (negatives := _NEGATIVES.get(self._tool_types[position].name)) is None:
            return False
        terms, history = self._terms, self._terms.make("any history")
        args = list(self._call(terms.make("proposal")).args)
        args[position] = terms.one_of(negatives, args[position])
        evaluator, call = self._unpaired(), terms.make(self._tool, *args)
        values = (self._value(evaluator, clause, call, Pair(history, history)) for clause in self._clauses)
        return any(terms.implies(value.actual, FALSE) for value in values)

    def _unpaired(self, assumed: Comparison | None = None) -> PairedEvaluator:
        return PairedEvaluator(self._runner, self._terms, lambda event: Pair(event, event), assumed)

    def _is_new(self, op: str, left: Term, right: Term) -> Term | None:
        """Takes the proposed action to be none of those in the history."""
        proposals = self._proposals()
        return FALSE if left is not right and (left in proposals or (op == "==" and right in proposals)) else None

    def _builds_calls(self, clause: t.Clause) -> bool:
        """If it does not, the only calls that it can compare the proposal with are those in the history."""
        builders = (n for n in _reached(self._runner.program, [clause]) if isinstance(n, t.Construct | t.FieldUpdate))
        return any(node.type == self._dialogue.action for node in builders)

    # Events

    def _recorded(self, actual: Callable[[Term], Term], baseline: Callable[[Term], Term]) -> Callable[[Term], Pair]:
        """Any event may be one of those in doubt. If it is not, it is the same in both histories."""

        def recorded(event: Term) -> Pair:
            is_in_doubt = self._terms.make("is in doubt", event)
            return Pair(*(self._terms.choice(is_in_doubt, side(event), event) for side in (actual, baseline)))

        return recorded

    def _failed(self, source: Term) -> Term:
        return self._event(self._call(source), self._outcome("Failed", source))

    def _speech(self, source: Term) -> Term:
        return self._event(self._unknown(*self._actions["Say"], source), self._outcome("Heard", source))

    def _call(self, source: Term) -> Term:
        types = [NAT if i in self._never_negative else type for i, type in enumerate(self._tool_types)]
        return self._unknown(self._tool, types, source)

    def _outcome(self, name: str, source: Term) -> Term:
        return self._unknown(*self._outcomes[name], source)

    def _event(self, action: Term, outcome: Term) -> Term:
        return self._terms.make(self._event_tag, action, outcome)

    def _unknown(self, tag: Tag, types: Sequence[Type], source: Term) -> Term:
        fields = (self._terms.make(("given", tag, i), source, is_natural=of == NAT) for i, of in enumerate(types))
        return self._terms.make(tag, *fields)


def _is_no_echo(op: str, left: Term, right: Term) -> Term | None:
    """Takes an error to be neither one of the call's arguments nor the start of one, unless it is empty."""
    reply, other = (right, left) if op == "==" and right.is_from_reply else (left, right)
    is_unknown = not (other.values or other.is_choice or isinstance(other.op, Tag))
    is_echo = op != "in" and reply.is_from_reply and is_unknown
    return FALSE if is_echo and (op == "==" or all(reply.values or ())) else None


def _constructor(action: Term) -> str:
    assert isinstance(action.op, Tag)
    return action.op.name


def _reached(program: Program, roots: Sequence[t.Node]) -> list[t.Node]:
    """The nodes of the roots, and of all the routines that they call."""
    called = {name for root in roots for name in callees(root)}
    routines = [program.routines[name] for name in sorted(called.union(*map(program.reached, called)))]
    return [node for root in (*roots, *routines) for node in walk(root)]
