"""Writes a fallback as statements, and a whole candidate as text.

A fallback has this shape:

    var repaired := AtMost(r, budget);                        // for each repair
    if Acceptable(budget, repaired) { r := repaired; return; }
    var proposal := ...;                                      // for each last resort but the final one
    if Acceptable(budget, proposal) { r := proposal; return; }
    r := 0;                                                   // the final one, which Dafny must prove
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from severa.analysis.terms import (
    TRUE,
    NameSupply,
    all_of,
    bare_binders,
    binder_of,
    binds_variables,
    bound_by,
    combine,
    compare,
    conditions,
    is_recursive,
    number,
    numeric_value,
    replace_terms,
    tidy_names,
    unused_name,
    variables,
)
from severa.lang import tree as t
from severa.lang.printer import show_program
from severa.lang.program import callees
from severa.lang.source import NOWHERE
from severa.lang.types import BOOL, REAL, STRING
from severa.lang.walk import join, rewrite, split, variable, walk
from severa.search.fallbacks.facts import ContractReader
from severa.search.fallbacks.hints import LambdaLifter, proof_hints, with_specialised_searches
from severa.search.fallbacks.pruning import definedness, search_postcondition
from severa.search.fallbacks.selection import TermChain
from severa.search.fallbacks.subgoals import Step
from severa.search.fallbacks.workspace import FallbackGoal

# Well within the language's limit on nested brackets.
_DEEPEST = 30


class FallbackWriter:
    """Writes the candidates for one spec. The helpers that it defines are shared among them."""

    def __init__(self, reader: ContractReader) -> None:
        self._reader = reader
        self._space = reader.space
        self.lifted = LambdaLifter(self._space).lifted
        self._tests: dict[FallbackGoal, str] = {}
        self._repair_methods: dict[t.Expr, str] = {}
        self._provable_terms: dict[t.Expr, t.Expr] = {}

    def program(self, methods: Sequence[t.Method]) -> str:
        """Return the text of the methods, after all that they need."""
        space = self._space
        finished = [self._finished(method) for method in methods]
        helpers = [d if space.is_library(d.name) else self._finished(d) for d in space.needed_by(finished)]
        return show_program([*helpers, *finished])

    def _finished(self, declaration: t.Declaration) -> t.Declaration:
        """Return a declaration as it is to be printed, with plain names for its variables."""

        def as_subtraction(n: t.Node) -> t.Node:
            # Dafny 2.3 takes the negative of a `nat` for a `nat`.
            if isinstance(n, t.Unary) and n.op == "-" and n.type != REAL and numeric_value(n) is None:
                return combine(number(0), "-", n.operand)
            return n

        return tidy_names(rewrite(declaration, as_subtraction), self._space.taken)

    def model_call(self, goal: FallbackGoal, model: t.Method, args: Sequence[t.Expr]) -> list[t.Stmt]:
        """Write the model's call. Text that takes work to write comes from a method, to keep it out of the proof."""
        space = self._space
        preparation: list[t.Stmt] = []
        passed: list[t.Expr] = []
        for param, arg in zip(model.params, map(self.lifted, args), strict=True):
            if arg.type == STRING and callees(arg):
                result = t.Binder(unused_name("text", space.taken), STRING)
                method = space.reserve(f"Write{param.name.title()}")
                body = t.Block(tuple(self.with_listings(_line_by_line(variable(result), arg))))
                space.define(t.Method(method, bare_binders(goal.inputs), (result,), body=body))
                arg = t.Name(space.reserve(param.name), type=STRING)
                preparation.append(_declare(arg, t.FunctionCall(method, variables(goal.inputs))))
            passed.append(arg)
        return self.with_listings([*preparation, t.Invoke(variables(goal.results), model.name, tuple(passed))])

    def with_listings(self, statements: Sequence[t.Stmt], after: Sequence[t.Stmt] = ()) -> list[t.Stmt]:
        """Put first the statements that list the sets which these use, and which those they come `after` do not."""
        space = self._space
        needed = _names_in(statements) - _names_in(after)
        listings = []
        for members, listed in space.listings.items():
            if listed.name in needed:
                method = space.library_names["ListStrings" if listed.type.args[0] == STRING else "ListIntegers"]
                listings.append(_declare(listed, t.FunctionCall(method, (space.compilable(members),))))
        return [*listings, *statements]

    def is_acceptable(self, goal: FallbackGoal, values: Sequence[t.Expr]) -> t.Expr:
        """Build a test, for code that runs, of whether these results meet the goal."""
        space = self._space
        if goal not in self._tests:
            name = space.reserve("Acceptable" if goal.results == space.agent.results else "AcceptableReply")
            self._tests[goal] = name
            clauses = conditions(goal.clauses)
            groups = [join("&&", clauses[i : i + _DEEPEST], NOWHERE) for i in range(0, len(clauses), _DEEPEST)]
            body = space.compilable(join("&&", groups, NOWHERE))
            params = bare_binders((*goal.inputs, *goal.results))
            requires = tuple(map(t.Clause, goal.premises))
            space.define(t.Function(name, params, (t.Binder("", BOOL),), requires, body=body, kind="predicate"))
        call = t.FunctionCall(self._tests[goal], (*variables(goal.inputs), *values), type=BOOL)
        return all_of([space.all_fit(values, goal.results), call])

    def fallback(
        self, goal: FallbackGoal, last_resort: TermChain, repairs: TermChain = (), *, is_choice: bool = False
    ) -> list[t.Stmt]:
        """Write a fallback. Each term is tested as the agent runs, but for the very last: Dafny must prove that one.

        `is_choice` says that to return any reply at all is to choose one action of several.
        """
        space = self._space
        repair_values = [self._repair_value(goal, term) for term in repairs]
        names = NameSupply(space.taken)
        statements: list[t.Stmt] = []
        for value in repair_values:
            statements += self._return_if_acceptable(goal, _local(names, "repaired", goal.answer), value)
        blank = space.default(goal.sample.type)
        if isinstance(blank, t.Construct) and blank.args and len(space.program.constructors(blank.type)) > 1:
            is_choice = True
        if statements and is_choice:
            # This is what the fallback sees when there was no reply. The model did not make that choice.
            statements = [t.If(compare(goal.sample, "!=", blank), t.Block(tuple(statements)))]
        *tested, proved = last_resort
        # Hints about the premises come before the final term, which may need them in order to be defined.
        hints_before = proof_hints(self._reader, replace(goal, contract=TRUE), proved, TRUE)
        for term in tested:
            statements += self._tested_last_resort(goal, term, names)
        statements += hints_before
        statements += self._stepwise(
            proved, names, known=None, finish=lambda e: self.assign(goal, e, names), compilable=self._provable
        )
        hints_after = proof_hints(self._reader, goal, proved, goal.sample)
        return [*statements, *(hint for hint in hints_after if hint not in hints_before)]

    def assign(self, goal: FallbackGoal, value: t.Expr, names: NameSupply) -> list[t.Stmt]:
        """Write the assignment of an answer to the goal's results."""
        targets = variables(goal.results)
        if len(targets) == 1 or isinstance(value, t.Display):
            return [t.Assign(targets, tuple(goal.spread(value)))]
        name = _local(names, "results", goal.answer)
        return [_declare(name, value), t.Assign(targets, tuple(goal.spread(name)))]

    def _repair_value(self, goal: FallbackGoal, term: t.Expr) -> t.Expr:
        """Return the term, or the call of a method that computes it and so keeps it out of the guard's proof."""
        space = self._space
        recurs = any(isinstance(n, t.FunctionCall) and is_recursive(space.program, n.name) for n in walk(term))
        if not recurs and not binds_variables(term) and definedness(space, term, goal.premises) == TRUE:
            return self.lifted(term)
        params = bare_binders((*goal.inputs, *goal.results))
        if term not in self._repair_methods:
            self._repair_methods[term] = method = space.reserve("Repair")
            names = NameSupply(space.taken)
            result = _local(names, "repaired", goal.answer)
            steps = self._stepwise(term, names, goal.premises, lambda e: [t.Assign((result,), (e,))], self.lifted)
            if isinstance(steps[-1], t.If):
                # Where the term is not defined, the sample stays as it is.
                steps.insert(0, t.Assign((result,), (goal.sample,)))
            body = t.Block(tuple(self.with_listings(steps)))
            space.define(t.Method(method, params, (binder_of(result),), tuple(map(t.Clause, goal.premises)), body=body))
        return t.FunctionCall(self._repair_methods[term], variables(params))

    def _tested_last_resort(self, goal: FallbackGoal, term: t.Expr, names: NameSupply) -> list[t.Stmt]:
        """Write a last resort that is tested. It needs hints too, as Dafny must know what follows if the test fails."""
        name = _local(names, "proposal", goal.answer)
        hints = proof_hints(self._reader, goal, term, name)
        finish = partial(self._return_if_acceptable, goal, name, hints=hints)
        return self._stepwise(term, names, goal.premises, finish, self._provable)

    def _return_if_acceptable(
        self, goal: FallbackGoal, name: t.Name, value: t.Expr, hints: Sequence[t.Stmt] = ()
    ) -> list[t.Stmt]:
        """Write `var name := value;`, and a return of it if it meets the goal."""
        leave = t.Block((t.Assign(variables(goal.results), tuple(goal.spread(name))), t.Return()))
        return [*_declare_unnested(name, value), *hints, t.If(self.is_acceptable(goal, goal.spread(name)), leave)]

    def _provable(self, term: t.Expr) -> t.Expr:
        """Return the term as code that runs, in the form that Dafny can best reason about."""
        if term not in self._provable_terms:
            self._provable_terms[term] = self.lifted(with_specialised_searches(self._space, term))
        return self._provable_terms[term]

    def _stepwise(
        self,
        term: t.Expr,
        names: NameSupply,
        known: Sequence[t.Expr] | None,
        finish: Callable[[t.Expr], list[t.Stmt]],
        compilable: Step,
    ) -> list[t.Stmt]:
        """Write a statement for each of the term's variables, and `finish` with its value.

        Each runs only if it is defined, given what is `known`. If that is None, Dafny must prove that it is.
        """
        space = self._space
        value = term.values[0] if isinstance(term, t.Let) else term
        is_defined = TRUE if known is None else definedness(space, value, known)
        if isinstance(term, t.Let):
            old = variable(bound_by(term)[0])
            name = _local(names, old.name.partition("#")[0], old)
            known_after = None if known is None else [*known, is_defined, search_postcondition(space, name, value)]
            rest = self._stepwise(replace_terms(term.body, {old: name}), names, known_after, finish, compilable)
            statements = [_declare(name, compilable(value)), *rest]
        else:
            statements = finish(compilable(value))
        return statements if is_defined == TRUE else [t.If(self.lifted(is_defined), t.Block(tuple(statements)))]


def _local(names: NameSupply, stem: str, like: t.Name) -> t.Name:
    return t.Name(names.fresh(stem), type=like.type)


def _declare(name: t.Name, value: t.Expr) -> t.Stmt:
    return t.Declare((binder_of(name),), (value,))


def _names_in(statements: Iterable[t.Stmt]) -> set[str]:
    return {n.name for statement in statements for n in walk(statement) if isinstance(n, t.Name)}


def _declare_unnested(name: t.Name, value: t.Expr) -> list[t.Stmt]:
    """Declare a variable. A value such as `f(g(h(...)))` that is too deeply nested takes several assignments."""
    # Peel the calls off, outermost first. Then put them back, and start a new statement after every so many.
    calls: list[t.FunctionCall] = []
    while isinstance(value, t.FunctionCall) and value.args and value.args[0].type == name.type:
        calls.append(value)
        value = value.args[0]
    steps = []
    for depth, call in enumerate(reversed(calls)):
        if depth > 0 and depth % _DEEPEST == 0:
            steps.append(value)
            value = name
        value = replace(call, args=(value, *call.args[1:]))
    first, *later = [*steps, value]
    return [_declare(name, first), *(t.Assign((name,), (step,)) for step in later)]


def _line_by_line(result: t.Name, value: t.Expr) -> list[t.Stmt]:
    """Write a text into `result`, with one statement for each of its labelled lines."""
    first, *rest = split("+", value)
    lines = [first]
    for part in rest:
        if isinstance(part, t.Literal) and str(part.value).startswith("\n"):
            lines.append(combine(result, "+", part))
        else:
            lines[-1] = combine(lines[-1], "+", part)
    return [t.Assign((result,), (line,)) for line in lines]
