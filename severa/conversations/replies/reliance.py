"""Decides whether a contract can let an action out because a tool's error was taken for its success.

First, which errors pass for a success of the tool? If some do, each rule is compared on two histories: one in which
they are recorded as successes, and one in which those calls are `Failed`. That is harmless only if every action that
the first allows is shown to be allowed by the second. Whatever cannot be shown counts as a reliance.

This is a non-interference check. The first history is called *actual*, and the second the *baseline*. For example, if
`Cancel` needs an earlier `SignIn` whose reply is any string, then "Wrong PIN" passes for a success, and lets `Cancel`
out in the actual history alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from severa.analysis.terms import reachable_routines
from severa.conversations.replies.differences import DifferenceDomain
from severa.conversations.replies.predicates import ReplyPredicates
from severa.conversations.replies.sample_errors import error_replies, error_texts
from severa.conversations.replies.symbolic_execution import (
    AssumedComparison,
    ConcreteEvaluator,
    PairedEvaluator,
    PairScope,
)
from severa.conversations.replies.terms import FALSE, ConstructorTag, SymbolicTerm, TermFactory, TermPair, TooComplex
from severa.errors import SeveraError
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import NAT, STRING, Type
from severa.lang.walk import walk
from severa.models.prompting.turns import Dialogue
from severa.runtime.boundary import Mismatch
from severa.runtime.machine import Machine
from severa.runtime.public import Data

# Sample values, by type, for asking whether the rules refuse a negative argument.
_NEGATIVES = {
    "int": frozenset([-1, -2, -7, -100, -(10**12)]),
    "real": frozenset([Fraction(-1, 1000), Fraction(-1), Fraction(-(10**12))]),
}


@dataclass(frozen=True)
class ReplyReliance:
    """A finding: a call of the tool under test may be what lets an action meet a clause."""

    clause: t.Clause | None = None
    """None, as is `action`, if the rules were too many or too tangled to follow."""
    action: str | None = None
    """The constructor of the action that is let out."""
    reply: str | None = None
    """The error that passed for a success, if one did."""


class RelianceAnalysis:
    """Finds what one agent's rules rely on. Tools go by their constructors' names.

    Raises `UsageError` if a `{:reply}` is wrong.
    """

    def __init__(self, machine: Machine, dialogue: Dialogue) -> None:
        self._machine = machine
        self._dialogue = dialogue
        self._predicates = ReplyPredicates(machine, dialogue)
        self._concrete = ConcreteEvaluator(machine)
        self._nodes = _reached(machine.program, machine.method().ensures)
        self._named = {node.name.removesuffix("?") for node in self._nodes if isinstance(node, t.Field | t.Construct)}
        """The constructors and fields that the rules name."""
        self._passing: dict[str, dict[str, Any]] = {}

    def passing_errors(self, tool: str) -> Mapping[str, Any]:
        """Return the sample errors that pass for a success, each with its outcome as compiled code holds it."""
        if tool not in self._passing:
            self._passing[tool] = dict(self._passing_errors(tool))
        return self._passing[tool]

    def on_error(self, tool: str) -> ReplyReliance | None:
        """Find what an error that passes for a success may let out. None if it is shown to let out nothing."""
        replies: dict[Any, str] = {}  # the first error that gives each outcome
        for reply, outcome in self.passing_errors(tool).items():
            replies.setdefault(outcome, reply)
        # One run over all the outcomes clears most tools.
        if not replies or self._reliance_on(tool, replies) is None:
            return None
        # Taken together, one error may meet one condition and another the next. So each is asked about alone.
        for outcome, reply in replies.items():
            if reliance := self._reliance_on(tool, [outcome]):
                return replace(reliance, reply=reply)
        return None

    def _reliance_on(self, tool: str, outcomes: Iterable[Any]) -> ReplyReliance | None:
        """Analyse the tool with these outcomes. An analysis that cannot be finished counts as a reliance."""
        try:
            return _ToolAnalysis(self._concrete, self._dialogue, tool).on_error(frozenset(outcomes))
        except (TooComplex, RecursionError):
            return ReplyReliance()

    def on_failure(self, tool: str) -> ReplyReliance | None:
        """Find a call that a failed one lets out, where the rules name the tool and never look at how it ended."""
        outcomes = "Failed", self._dialogue.result_of(tool).name
        looks_at_outcome = any(outcome in self._named for outcome in outcomes)
        if tool not in self._named or looks_at_outcome:
            return None
        # This finding is only a warning, so an analysis that cannot be finished gives none.
        with suppress(TooComplex, RecursionError):
            return _ToolAnalysis(self._concrete, self._dialogue, tool).on_failure()
        return None

    def _passing_errors(self, tool: str) -> Iterator[tuple[str, Any]]:
        """Put each sample error through the checks that a real reply meets, and yield those that pass them."""
        boundary = self._machine.boundary
        dialogue = self._dialogue
        predicate = self._predicates.predicate(tool)
        nodes = self._nodes + _reached(self._machine.program, [predicate] if predicate else [])
        analysis = _ToolAnalysis(self._concrete, dialogue, tool)
        call = Data(tool, {}, boundary.variants(dialogue.action)[tool].form)  # no type depends on the arguments
        texts = error_texts(self._machine.program, nodes)
        for reply in error_replies(boundary, dialogue.result_of(tool), texts):
            # A `Mismatch` means that the result type or the predicate has caught this error.
            with suppress(Mismatch, SeveraError):
                outcome = dialogue.outcome_of(call, reply)
                if outcome.constructor == "Failed":
                    continue
                compiled = boundary.decode(outcome, dialogue.outcome)
                if predicate and predicate.params[0].type == STRING:
                    self._predicates.check(call, outcome, reply)
                elif predicate and not analysis.may_hold(predicate, compiled):
                    continue
                yield reply, compiled


class _ToolAnalysis:
    """One analysis of one tool, with a budget of its own."""

    def __init__(self, concrete: ConcreteEvaluator, dialogue: Dialogue, tool: str) -> None:
        self._concrete = concrete
        self._dialogue = dialogue
        self._terms = TermFactory()
        agent = concrete.program.agent
        assert agent
        self._agent = agent
        self._clauses = agent.ensures
        constructors = DifferenceDomain(concrete.program, self._terms).constructors
        self._actions = {tag.name: (tag, types) for tag, types in constructors(dialogue.action).items()}
        self._outcomes = {tag.name: (tag, types) for tag, types in constructors(dialogue.outcome).items()}
        [self._event_tag] = constructors(agent.params[0].type.args[0])
        self._tool, self._tool_types = self._actions[tool]
        self._never_negative: set[int] = set()
        """The positions of the tool's arguments that the rules keep from being negative."""

    def on_error(self, outcomes: frozenset[Any]) -> ReplyReliance | None:
        """Compare a history in which calls of the tool ended in these outcomes with one in which they failed."""
        self._never_negative = {i for i in range(len(self._tool_types)) if self._is_never_negative(i)}

        def succeeded(source: SymbolicTerm) -> SymbolicTerm:
            return self._event(self._call(source), self._terms.one_of(outcomes, source))

        recorded = self._recorded(succeeded, self._failed)
        evaluator = PairedEvaluator(self._concrete, self._terms, recorded)
        with_no_repeat = PairedEvaluator(self._concrete, self._terms, recorded, self._assume_no_repeat)
        against_speech = PairedEvaluator(self._concrete, self._terms, self._recorded(succeeded, self._speech))
        for action in self._proposals():
            values = self._values(evaluator, action)
            for clause in self._clauses:
                if not self._is_released(values[clause], values):
                    continue
                if self._builds_calls(clause):
                    return ReplyReliance(clause, _constructor(action))
                # "Do not repeat a call that has just failed" may be lifted by an error, if a word to the user does too.
                # Any other rule is still released with no repeat assumed, or where the baseline has speech.
                for other in (with_no_repeat, against_speech):
                    if self._is_released(self._value(other, clause, action), {}):
                        return ReplyReliance(clause, _constructor(action))
        return None

    def on_failure(self) -> ReplyReliance | None:
        """Compare a history in which calls of the tool failed with one in which the agent only spoke."""
        evaluator = PairedEvaluator(self._concrete, self._terms, self._recorded(self._failed, self._speech))
        for action in self._proposals():
            if _constructor(action) == "Say":
                continue
            values = self._values(evaluator, action)
            for clause, value in values.items():
                # Only where the call plainly permits: a rule that counts turns both permits and forbids.
                if self._terms.implies(value.baseline, value.actual) and self._is_released(value, values):
                    return ReplyReliance(clause, _constructor(action))
        return None

    def may_hold(self, predicate: t.Function, outcome: Any) -> bool:
        """Whether a predicate of an event may hold of this outcome, for some call that the reply does not just echo."""
        source = self._terms.make("reply")
        event = self._event(self._call(source), self._terms.one_of(frozenset([outcome]), source))
        if predicate.body is None:
            return True
        scope = PairScope({predicate.params[0].name: TermPair(event, event)})
        try:
            holds = self._unpaired(_assume_no_echo).value(predicate.body, scope)
            return not self._terms.implies(holds.actual, FALSE)
        except (TooComplex, RecursionError):
            return True

    # Rules

    def _proposals(self) -> list[SymbolicTerm]:
        """An action of each kind. Calls come first, as they make the better example."""
        source = self._terms.make("proposal")
        names = sorted(self._actions, key=lambda name: name == "Say")
        return [self._unknown(*self._actions[name], source) for name in names]

    def _value(
        self, evaluator: PairedEvaluator, clause: t.Clause, action: SymbolicTerm, history: TermPair | None = None
    ) -> TermPair:
        """Whether an action meets a clause, after `history` or by default after any history at all."""
        variables = {
            self._agent.params[0].name: history or evaluator.history(),
            self._agent.results[0].name: TermPair(action, action),
        }
        return evaluator.value(clause.condition, PairScope(variables))

    def _values(self, evaluator: PairedEvaluator, action: SymbolicTerm) -> dict[t.Clause, TermPair]:
        return {clause: self._value(evaluator, clause, action) for clause in self._clauses}

    def _is_released(self, value: TermPair, others: Mapping[t.Clause, TermPair]) -> bool:
        """Whether a clause may be met only in the actual history, while the others are met there too."""
        if self._terms.implies(value.actual, value.baseline):
            return False
        premises = [value.actual, *(other.actual for other in others.values() if other.differs)]
        return not self._terms.implies(self._terms.conjunction(premises), value.baseline)

    def _is_never_negative(self, position: int) -> bool:
        """Whether the rules refuse a call in which this argument is negative, so that a sum of them can only grow."""
        negatives = _NEGATIVES.get(self._tool_types[position].name)
        if negatives is None:
            return False
        terms = self._terms
        history = terms.make("any history")
        args = list(self._call(terms.make("proposal")).args)
        args[position] = terms.one_of(negatives, args[position])
        evaluator = self._unpaired()
        call = terms.make(self._tool, *args)
        for clause in self._clauses:
            holds = self._value(evaluator, clause, call, TermPair(history, history))
            if terms.implies(holds.actual, FALSE):
                return True
        return False

    def _unpaired(self, assumed: AssumedComparison | None = None) -> PairedEvaluator:
        """An evaluator whose two histories are the same."""
        return PairedEvaluator(self._concrete, self._terms, lambda event: TermPair(event, event), assumed)

    def _assume_no_repeat(self, op: str, left: SymbolicTerm, right: SymbolicTerm) -> SymbolicTerm | None:
        """Assume that the proposed action is none of those in the history."""
        proposals = self._proposals()
        is_about_proposal = left in proposals or (op == "==" and right in proposals)
        return FALSE if left is not right and is_about_proposal else None

    def _builds_calls(self, clause: t.Clause) -> bool:
        """Whether a clause builds actions. If not, it can compare the proposal only with calls in the history."""
        for node in _reached(self._concrete.program, [clause]):
            if isinstance(node, t.Construct | t.FieldUpdate) and node.type == self._dialogue.action:
                return True
        return False

    # Events

    def _recorded(
        self, actual: Callable[[SymbolicTerm], SymbolicTerm], baseline: Callable[[SymbolicTerm], SymbolicTerm]
    ) -> Callable[[SymbolicTerm], TermPair]:
        """How an event is recorded: as `actual` and `baseline` if it is in doubt, and else alike in both histories."""

        def recorded(event: SymbolicTerm) -> TermPair:
            is_in_doubt = self._terms.make("is in doubt", event)
            return TermPair(
                actual=self._terms.choice(is_in_doubt, actual(event), event),
                baseline=self._terms.choice(is_in_doubt, baseline(event), event),
            )

        return recorded

    def _failed(self, source: SymbolicTerm) -> SymbolicTerm:
        """An event in which a call of the tool failed."""
        return self._event(self._call(source), self._outcome("Failed", source))

    def _speech(self, source: SymbolicTerm) -> SymbolicTerm:
        """An event in which the agent spoke, and the user answered."""
        return self._event(self._unknown(*self._actions["Say"], source), self._outcome("Heard", source))

    def _call(self, source: SymbolicTerm) -> SymbolicTerm:
        """A call of the tool, with any arguments that the rules could have allowed."""
        types = [NAT if i in self._never_negative else type for i, type in enumerate(self._tool_types)]
        return self._unknown(self._tool, types, source)

    def _outcome(self, name: str, source: SymbolicTerm) -> SymbolicTerm:
        return self._unknown(*self._outcomes[name], source)

    def _event(self, action: SymbolicTerm, outcome: SymbolicTerm) -> SymbolicTerm:
        return self._terms.make(self._event_tag, action, outcome)

    def _unknown(self, tag: ConstructorTag, types: Sequence[Type], source: SymbolicTerm) -> SymbolicTerm:
        """A value with this constructor, whose fields are unknown but depend only on `source`."""
        fields = [
            self._terms.make(("given", tag, position), source, is_natural=type == NAT)
            for position, type in enumerate(types)
        ]
        return self._terms.make(tag, *fields)


def _assume_no_echo(op: str, left: SymbolicTerm, right: SymbolicTerm) -> SymbolicTerm | None:
    """Assume that an error is neither one of the call's arguments nor the start of one, unless it is empty."""
    if op == "in":
        return None
    reply, other = left, right
    if op == "==" and right.is_from_reply:
        reply, other = right, left
    is_partly_known = other.values or other.is_choice or isinstance(other.op, ConstructorTag)
    if is_partly_known or not reply.is_from_reply:
        return None
    may_be_empty = not all(reply.values or ())
    if op == "<=" and may_be_empty:  # the empty text is the start of every other
        return None
    return FALSE


def _constructor(action: SymbolicTerm) -> str:
    assert isinstance(action.op, ConstructorTag)
    return action.op.name


def _reached(program: Program, roots: Sequence[t.Node]) -> list[t.Node]:
    """The nodes of the roots, and of all the routines that they call."""
    routines = [program.routines[name] for name in sorted(reachable_routines(program, roots))]
    return [node for root in (*roots, *routines) for node in walk(root)]
