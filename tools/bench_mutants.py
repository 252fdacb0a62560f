"""Mutates the proved programs, and checks that no broken mutant is proved and that most get a counterexample.

    python tools/bench_mutants.py [--mutants 320] [--seed 0] [--runs 20000] [--json FILE]

Whether a mutant is broken is decided by the tester in this file, which shares only the runtime with the product.
"""

from __future__ import annotations

import argparse
import json
import random
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

from severa.analysis.counterexamples.search import find_counterexample
from severa.errors import SeveraError
from severa.lang import tree as t
from severa.lang.loader import library_files, load_file
from severa.lang.program import Program
from severa.lang.source import SourceError
from severa.lang.types import ARROWS, INT, STRING, TUPLE, Type
from severa.lang.walk import children, free_variables, map_children
from severa.proof.gate import admitted, read_program
from severa.proof.prover import prove_all
from severa.runtime import values
from severa.runtime.boundary import Boundary
from severa.runtime.compiler import Compiler
from severa.runtime.externs import find_extern
from severa.runtime.guards import Guard, encode_results
from severa.runtime.model import Request
from severa.runtime.state import Compiled, RunState

ROOT = Path(__file__).resolve().parent.parent
TARGET = 0.8

# Mutation

_SWAPS = {
    **{"<": ("<=", ">"), "<=": ("<", ">="), ">": (">=", "<"), ">=": (">", "<="), "==": ("!=",), "!=": ("==",)},
    **{"+": ("-",), "-": ("+",), "*": ("+",), "/": ("*",), "%": ("/",), "in": ("!in",), "!in": ("in",)},
    **{"&&": ("||",), "||": ("&&",), "==>": ("&&",)},
}


@dataclass(frozen=True)
class Mutant:
    path: Path
    routine: str
    change: str
    program: Program
    """The mutated routine, the callers that rely on its body, and what those need."""

    def __str__(self) -> str:
        return f"{self.path.relative_to(ROOT)} {self.routine} {self.change}"


def proved_files() -> list[Path]:
    fallbacks = [path for name, path in library_files().items() if name.startswith("fallbacks/")]
    return sorted([*ROOT.glob("programs/*/agent.dfy"), *fallbacks])


def mutants(paths: Sequence[Path], seed: int) -> Iterator[Mutant]:
    """Every single change that is admitted, in a random order."""
    changes = []
    for path in paths:
        program = read_program(path)
        for routine in _mutable_routines(path, program):
            # A lemma's body cannot make it false, and any other routine's clauses are what it is judged by.
            parts = (*routine.requires, *routine.ensures) if _is_lemma(routine) else (routine.body,)
            for part in filter(None, parts):
                changes += [(path, program, routine, *change) for change in _changes(part)]
    random.Random(seed).shuffle(changes)
    for path, program, routine, old, new, description in changes:
        mutated = _replaced(routine, old, new)
        with suppress(SourceError):
            declarations = [mutated if d is routine else d for d in _needed(program, routine.name)]
            yield Mutant(path, routine.name, f"{old.span.line}:{old.span.column} {description}", admitted(declarations))


def _mutable_routines(path: Path, program: Program) -> Iterator[t.Function | t.Method]:
    """The file's own routines that have a body, less those whose body its spec gives."""
    spec = path.with_name("spec.dfy")
    in_spec = load_file(spec) if spec.exists() else ()
    fixed = {declaration.name for declaration in in_spec if getattr(declaration, "body", True)}
    for routine in program.written:
        is_own = routine.span.source.name == str(path) and routine.name not in fixed
        if is_own and isinstance(routine, t.Function | t.Method) and routine.body:
            yield routine


def _is_lemma(routine: t.Routine) -> bool:
    return isinstance(routine, t.Method) and routine.ghost


def _changes(node: t.Node) -> Iterator[tuple[t.Node, t.Node, str]]:
    """A node, what to put in its place, and the change in words. Assertions and invariants are not changed inside."""
    match node:
        case t.Assert() | t.Forall() | t.Calc():
            return
        case t.Binary(op):
            for new in _SWAPS.get(op, ()):
                yield node, replace(node, op=new), f"`{op}` to `{new}`"
        case t.Chain(ops):
            for i, op in enumerate(ops):
                for new in _SWAPS.get(op, ()):
                    yield node, replace(node, ops=(*ops[:i], new, *ops[i + 1 :])), f"`{op}` #{i + 1} to `{new}`"
        case t.Unary("!" | "-" as op, operand):
            yield node, operand, f"`{op}` dropped"
        case t.Literal(_, value):
            for constant in _near(value):
                yield node, replace(node, value=constant), f"constant to {str(constant)[:20]!r}"
        case t.Block(statements):
            for statement in statements:
                yield statement, t.Block((), span=statement.span), "statement dropped"
    for child in children(node):
        if not (isinstance(node, t.While | t.For) and isinstance(child, t.Clause)):
            yield from _changes(child)


def _near(value: Any) -> list[Any]:
    """What a literal is changed to. It stays one that could be written: a character, and not a negative number."""
    if isinstance(value, bool):
        return [not value]
    if value == "?":
        return []
    if isinstance(value, str):
        return ["?"] if len(value) < 2 else [""]
    return [value + 1, value - 1] if value >= 1 else [value + 1]


def _replaced(node: Any, old: t.Node, new: t.Node) -> Any:
    return new if node is old else map_children(node, lambda child: _replaced(child, old, new))


def _needed(program: Program, name: str) -> list[t.Declaration]:
    """The declarations by which a change to one routine is judged.

    A routine with no `ensures` is judged by its callers' contracts too, and one of an agent's by the agent's.
    """
    has_ensures = bool(program.routines[name].ensures)
    roots = {name}
    for caller in program.routines.values():
        if name in program.reached(caller.name) and (caller.has("agent") or not has_ensures):
            roots.add(caller.name)
    losses = {program.routines[root].setting("loss") or "" for root in roots}
    roots |= losses & program.routines.keys()
    kept = roots.union(*map(program.reached, roots))
    return [one for one in program.written if not isinstance(one, t.Routine) or one.name in kept]


# The independent tester

_MOST_STEPS = 3_000
_MOST_UNFINISHED = 100
_TEXTS = ("", "a", "ab", "Ab", "a b", "0", "9", "-1.5", "7.", "<<1>>", "<<x>>", "<<a +>>", "```\nx\n```", "\U0001f600")
_CASES: dict[Any, list[tuple[Any, ...]]] = {}


class _Values:
    """Values as compiled code holds them. Numbers and lengths are of one scale within a case."""

    def __init__(self, boundary: Boundary, rng: random.Random) -> None:
        self.boundary, self.rng = boundary, rng
        self.scale = rng.choice((1, 2, 3, 5, 10, 40, 200, 20_000))
        self.length = rng.choice((None, None, 1, 2, 3, 4))

    def of(self, type: Type, depth: int = 0) -> Any:
        rng, kind, scale = self.rng, type.name, self.scale
        size = rng.randint(0, 7 >> depth) if depth or self.length is None else self.length
        if kind == "bool":
            return rng.random() < 0.5
        if kind in ("int", "nat"):
            return rng.randint(0 if kind == "nat" or rng.random() < 0.5 else -scale, scale)
        if kind == "real":
            parts = rng.choice((1, 1, 2, 100))
            return Fraction(rng.randint(0 if rng.random() < 0.5 else -scale * parts, scale * parts), parts)
        if kind == "char":
            return values.Char(rng.choice((rng.randrange(128), rng.randrange(45, 59), 0xD7FF, 0xE000)))
        if type == STRING and rng.random() < 0.5:
            return "".join(rng.choices(_TEXTS, k=rng.randint(1, 2))) or ()
        if kind in ("seq", "set", "multiset"):
            make = {"seq": values.sequence, "set": frozenset, "multiset": values.bag}[kind]
            return make([self.of(type.args[0], depth + 1) for _ in range(size)])
        if kind == "map":
            return values.frozen_map([self.of(arg, depth + 1) for _ in range(size) for arg in type.args])
        if kind == TUPLE:
            return tuple(self.of(arg, depth) for arg in type.args)
        if kind in ARROWS:
            table = [self.of(type.args[-1]) for _ in range(rng.choice((1, 2, 3, 7)))]
            return lambda state, depth, *args: table[sum(repr(args).encode()) % len(table)]
        variant = rng.choice(list(self.boundary.variants(type).values()))
        return variant.build([self.of(of, depth + 1) for of in variant.fields.values()])


class _Steps(RunState):
    """The state of a run that is limited by steps."""

    steps = 0

    def tick(self) -> bool:
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise values.Undecided("too many steps")
        return super().tick()

    def is_deep(self, depth: int) -> bool:
        """The runtime goes deeper by making the same call in a new thread, which would look like an endless one."""
        if super().is_deep(depth):
            raise values.Undecided("too deep")
        return False


class _StrictCompiler(Compiler):
    """A routine that is called against its `requires` fails, and so does a function that needs its own value."""

    def _routine(self, r: t.Routine) -> Compiled:
        compiled = super()._routine(r)
        checks = self._clauses(r, "requires")
        skipped = 1 if isinstance(r, t.Method) else 0  # a method is given its call site first
        loops = isinstance(r, t.Function) and r.body and r.name in self.program.reached(r.name)

        def strict(state: RunState, depth: int, *args: Any) -> Any:
            if not all(check.holds(state, depth, args[skipped:]) for check in checks):
                raise values.Undefined(f"`{r.name}` was called against its `requires`")
            if not loops:
                return compiled(state, depth + 1, *args)
            if state.memo.get((r.name, args)):
                raise values.Undefined(f"`{r.name}` never ends")
            state.memo[r.name, args] = True
            try:
                return compiled(state, depth + 1, *args)
            finally:
                state.memo[r.name, args] = False

        return strict if (checks or loops) and not any(p.ghost for p in r.params) else compiled


class _RandomModel:
    deterministic = True

    def __init__(self, boundary: Boundary, rng: random.Random) -> None:
        self.boundary, self.rng = boundary, rng

    def sample(self, request: Request) -> object:
        source = _Values(self.boundary, self.rng)
        return encode_results(self.boundary, [source.of(r.type) for r in request.model.results], request.model)


def is_broken(mutant: Mutant, runs: int) -> bool:
    """Whether the mutated routine, or a caller of it, breaks a contract on one of `runs` random cases each."""
    program = mutant.program
    rng = random.Random("replies")
    boundary = Boundary(program)

    def extern(routine: t.Routine) -> Callable[..., Any]:
        # This one starts Dafny, and promises nothing of its answer.
        return (lambda _: rng.choice(_TEXTS)) if routine.name == "VerifierErrors" else find_extern(routine, None)

    compiler = _StrictCompiler(boundary, extern, Guard)
    models = {model.name: _RandomModel(boundary, rng) for model in program.methods("model")}
    changed = program.routines[mutant.routine]
    for routine in program.routines.values():
        runs_the_change = not _is_lemma(changed) and changed.name in program.reached(routine.name)
        if not (routine is changed or runs_the_change):
            continue
        keeps_contract = _judge(compiler, routine)
        unfinished = 0
        for args in _cases(boundary, routine, mutant.path, runs):
            state = _Steps(models, seconds=1)
            try:
                # A guard carries on past the limit on steps, so such a run shows nothing.
                if not keeps_contract(state, args) and state.steps <= _MOST_STEPS:
                    return True
            except (values.Undecided, SeveraError, RecursionError):
                unfinished += 1
                if unfinished > _MOST_UNFINISHED:
                    break
    return False


def _cases(boundary: Boundary, routine: t.Routine, path: Path, runs: int) -> Iterator[tuple[Any, ...]]:
    """The same for all mutants of a routine, and made once."""
    ints = dict.fromkeys((param.name for param in routine.type_params), INT)
    types = tuple(p.type.substitute(ints) for p in routine.params)
    made = _CASES.setdefault((path, types), [])
    for i in range(runs if types else 1):
        if i == len(made):
            source = _Values(boundary, random.Random(f"case {i}"))
            made.append(tuple(map(source.of, types)))
        yield made[i]


def _judge(compiler: Compiler, routine: t.Routine) -> Callable[[RunState, tuple[Any, ...]], bool]:
    """Compile a test of whether the routine keeps its contract on some arguments."""
    result_names = {result.name for result in routine.results}
    requires = compiler.checks(routine, "requires")
    ensures = compiler.checks(routine, "ensures")
    if _is_lemma(routine):
        # A lemma is not run, so its results have no values.
        pairs = zip(ensures, routine.ensures, strict=True)
        ensures = [check for check, clause in pairs if result_names.isdisjoint(free_variables(clause))]
    body = None if _is_lemma(routine) else compiler.routine(routine.name)

    def results_of(state: RunState, args: tuple[Any, ...]) -> Sequence[Any]:
        if body is None:
            return [None] * len(result_names)
        if isinstance(routine, t.Method):
            return tuple(body(state, 0, routine.name, *args))
        return [body(state, 0, *args)]

    def keeps_contract(state: RunState, args: tuple[Any, ...]) -> bool:
        if not all(check.holds(state, 0, args) for check in requires):
            return True
        try:
            results = results_of(state, args)
        except values.Undefined:
            return False
        return all(check.holds(state, 0, (*args, *results)) for check in ensures)

    return keeps_contract


# The measurement


def measure(chosen: Sequence[Mutant], runs: int, time_limit: int) -> Iterator[dict[str, Any]]:
    """Dafny sees every mutant, with no refutation before it. The search is then given what Dafny said."""
    for i, verdict in prove_all([mutant.program for mutant in chosen], time_limit=time_limit):
        mutant = chosen[i]
        broken = is_broken(mutant, runs)
        start = time.process_time()
        found = find_counterexample(
            mutant.program,
            folder=mutant.path.parent,
            failed=verdict.diagnostics,
            run_externs=True,
            seconds=1 if verdict.proved else 5,
        )
        yield {
            "mutant": str(mutant),
            "broken": broken,
            "verdict": verdict.outcome.value,
            "confirmed": bool(found and found.confirmed),
            "seconds": time.process_time() - start,
        }


def report(rows: Sequence[dict[str, Any]]) -> bool:
    """Print the metrics, and say whether they meet the targets."""
    broken = [row for row in rows if row["broken"]]
    explained = [row for row in broken if row["confirmed"]]
    unsound = [row for row in rows if row["verdict"] == "proved" and (row["broken"] or row["confirmed"])]
    print(f"{len(rows)} mutants, of which testing breaks {len(broken)}")
    tally = Counter((row["broken"], row["verdict"], row["confirmed"]) for row in rows)
    for (is_bad, verdict, confirmed), count in sorted(tally.items()):
        line = f"  {count:4} {'broken' if is_bad else 'not broken'}, {verdict}"
        print(f"{line}, confirmed counterexample" if confirmed else line)
    print(f"proved although broken or called wrong: {len(unsound)}")
    print(f"broken, with a confirmed counterexample: {len(explained)} ({len(explained) / max(len(broken), 1):.1%})")
    if explained:
        print(f"median CPU time to find and shrink one: {statistics.median(r['seconds'] for r in explained):.3f} s")
    missed = [row for row in broken if not row["confirmed"]]
    beyond = [row for row in rows if row["confirmed"] and not row["broken"]]
    for label, listed in (("UNSOUND", unsound), ("missed", missed), ("found only by the search", beyond)):
        for row in listed:
            print(f"{label}: {row['mutant']}")
    return not unsound and len(explained) >= TARGET * len(broken)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mutants", type=int, default=320)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=20_000, help="of the independent tester, for each routine")
    parser.add_argument("--time-limit", type=int, default=10, help="Dafny's, in seconds for each declaration")
    parser.add_argument("--json", type=Path, help="write each mutant's row to this file, one a line")
    options = parser.parse_args()
    rows = []
    chosen = list(islice(mutants(proved_files(), options.seed), options.mutants))
    for done, row in enumerate(measure(chosen, options.runs, options.time_limit), 1):
        rows.append(row)
        print(f"{done} of {len(chosen)}: {row['mutant']}: {row['verdict']}", file=sys.stderr)
        if options.json:
            options.json.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return 0 if report(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
