"""Dafny text through the parser, the printer and back, then the checker, admission, lowering and the compiler.

What follows the line `// candidate` is admitted as a candidate for the spec above it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from random import Random

from severa.errors import SeveraError
from severa.lang import tree as t
from severa.lang.automaton import tables
from severa.lang.emit import emit
from severa.lang.loader import library_files, load_text
from severa.lang.parser import parse
from severa.lang.printer import show, show_program
from severa.lang.source import Source, SourceError
from severa.lang.walk import walk
from severa.proof.gate import admit, admitted
from severa.runtime.machine import Machine

from . import ROOT
from .mutations import NUMERALS, TEXTS, as_bytes, count

TRACED = ("severa.lang", "severa.proof.admission", "severa.proof.candidates", "severa.runtime")

_CANDIDATE = "\n// candidate\n"
_LONGEST_SEED = 900
_WORD = re.compile(r"[\w'?]+|[^\w\s]")
_TYPE = re.compile(r"\b(int|nat|real|bool|char|string|[A-Z])\b")
_TYPES = ("int", "nat", "real", "char", "string", "()", "T", "seq<$>", "set<$>", "map<$, $>", "($, $)", "$ -> $")
_ATTRIBUTES = ("agent", "guard", "axiom", "repair", "note", "samples 2", "abstain 0.5", 'model "llm"', 'json "a"')
_ATTRIBUTES += ('extern "m", "f"', 'error "e"', 'text "p"', 'result "A"', "trigger $", 'loss "F"', "samples $")
# Each has the type of what it wraps, so that a mutant gets past the checker.
_EXPRESSIONS = (
    *("(if true then $ else $)", "(var v := $; v)", "(ghost var v := $; $)", "(var (v, _) := ($, 0); v)", "[$][0]"),
    *("(v => v)($)", "(() => $)()", "($, 0).0", "(match 0 case 1 | 2 => $ case _ => $)", "(match $ case v => v)"),
    *("map[0 := $][0]", "seq(1, i => $)[0]", "(assert $ == $; $)", "(calc { $; $; } $)", "([] + [$])[0 := $][0]"),
    *("(map k | k in {0} :: $)[0]", "(var v :| v == $; v)", "(0, $).(0 := 1).1", "(if $ in {} then $ else $)"),
    *("(if forall v | v in multiset{$} :: v == $ then $ else $)", "(if exists v :: v != $ then $ else $)"),
    *("(if |set i, j | 0 <= i < j < 3 :: $| > 0 then $ else $)", "(if $ == $ == $ then $ else $)"),
)
_STATEMENTS = (
    *("{ $ }", "if true { $ } else { $ }", "label L: { $ break L; }", "while false invariant true { $ continue; }"),
    *("for k := 2 downto 0 { $ break; }", "match 0 { case 0 => $ case _ => return; }", "assert true by { $ }"),
    *("forall k | 0 <= k < 1 ensures true { $ }", "calc { 0; == { $ } 0; }", "ghost var g := true; if g { $ }"),
)


def seeds() -> list[bytes]:
    """Each short declaration in the project with all that it needs, each gate case, and the table of values."""
    conformance = ROOT / "tests" / "conformance"
    paths = [*library_files().values(), *ROOT.glob("tests/**/*.dfy"), *ROOT.glob("programs/*/spec.dfy")]
    texts = {text for path in paths for text in _closures(parse(Source("", path.read_text("utf-8"))))}
    spec = parse(Source("", (conformance / "gate" / "spec.dfy").read_text("utf-8")))
    for case in map(json.loads, (conformance / "gate" / "cases.jsonl").read_text("utf-8").splitlines()):
        texts.add(_needed(spec, case["candidate"] + " Above") + _CANDIDATE + case["candidate"])
    prelude = parse(Source("", (conformance / "prelude.dfy").read_text("utf-8")))
    for row in map(json.loads, (conformance / "values.jsonl").read_text("utf-8").splitlines()[::3]):
        texts.add(
            f"{_needed(prelude, row['type'] + ' ' + row['expression'])} const A: {row['type']} := {row['expression']}"
        )
    return sorted(map(as_bytes, texts))


def _closures(declarations: Sequence[t.Declaration]) -> Iterator[str]:
    """Each declaration with all that it needs, where that is short enough for a seed."""
    for declaration in declarations:
        text = _needed(declarations, declaration.name)
        if len(text) <= _LONGEST_SEED:
            yield text


def _needed(declarations: Sequence[t.Declaration], text: str) -> str:
    """The declarations that a text names, directly or through others. It stops early if they grow too long."""
    words = set(_WORD.findall(text))
    found: dict[int, str] = {}
    while fresh := [i for i, d in enumerate(declarations) if i not in found and not words.isdisjoint(_names(d))]:
        found |= {i: re.sub(r"/\*.*?\*/|(?<= ) +", "", show(declarations[i]), flags=re.DOTALL) for i in fresh}
        words.update(*(_WORD.findall(found[i]) for i in fresh))
        if sum(map(len, found.values())) > 2 * _LONGEST_SEED:
            break
    return "\n".join(found[i] for i in sorted(found))


def _names(d: t.Declaration) -> list[str]:
    return [d.name, *(c.name for c in d.constructors)] if isinstance(d, t.Datatype) else [d.name]


@lru_cache(maxsize=4096)
def _stretches(text: str) -> list[tuple[str, int, int]]:
    """The kind, start and end of each node, if the text parses."""
    with suppress(SourceError):
        nodes = [n for d in parse(Source("", text)) for n in walk(d) if n.span.end > n.span.start]
        kinds = [
            "Expr" if isinstance(n, t.Expr) else "Stmt" if isinstance(n, t.Stmt) else type(n).__name__ for n in nodes
        ]
        return [(kind, n.span.start, n.span.end) for kind, n in zip(kinds, nodes, strict=True)]
    return []


def mutate(content: bytes, donor: bytes, chance: Random) -> bytes:
    text = content.decode(errors="replace")
    other = donor.decode()
    if chance.random() < 0.65 and len(text) < 5_000 and _stretches(text):
        return as_bytes(_change_node(text, other, chance))
    return as_bytes(_change_words(text, other, chance))


def _change_node(text: str, donor: str, chance: Random) -> str:
    """A grammar-aware mutation: swap one node for another of its kind, or wrap it in a form that keeps its type."""
    kind, start, end = chance.choice(_stretches(text))
    old = text[start:end]
    source = chance.choice([text, text, donor])
    kin = chance.choice([source[a:b] for its, a, b in _stretches(source) if its == kind] or [old])
    form = chance.choice({"Expr": _EXPRESSIONS, "Stmt": _STATEMENTS}.get(kind, ("$, $", "$ $", "$ | $")))
    match chance.randrange(12):
        case 0 | 1 | 2:
            new = kin
        case 3:
            new = chance.choice(["", f"{old} {kin}", f"{kin}, {old}"])
        case 4 if chance.random() < 0.3:
            before, _, after = form.partition("$")
            depth = count(chance, len(form) + len(old) * form.count("$"))
            new = before * depth + old + after.replace("$", old) * depth
        case 5 if chance.random() < 0.3:
            new = chance.choice([" ", ", ", " && ", " + ", " < "]).join([old] * count(chance, len(old) + 4))
        case 6:
            return f"{text}\n{donor.rpartition(_CANDIDATE)[2]}"
        case _:
            new = form.replace("$", old)
    return text[:start] + new + text[end:]


def _change_words(text: str, donor: str, chance: Random) -> str:
    """A mutation of a few tokens, which also works on a text that does not parse."""
    words = [found.span() for found in _WORD.finditer(text)] or [(0, 0)]
    at = chance.randrange(len(words))
    last = min(at + chance.choice([0, 0, 0, 1, 2, 5]), len(words) - 1)
    start = words[at][0]
    end = words[last][1]
    old = text[start:end]
    own = text[slice(*chance.choice(words))]  # some other word of this text
    match chance.randrange(8):
        case 0 | 1 if types := list(_TYPE.finditer(text)):
            found = chance.choice(types)
            start, end = found.span()
            new = chance.choice(_TYPES).replace("$", found[0])
            if chance.random() < 0.5:
                return re.sub(rf"\b{found[0]}\b", new, text)
        case 2:
            return re.sub(rf"\b{re.escape(own)}\b", lambda _: text[slice(*words[at])], text)
        case 3:
            new = f"{old} {{:{chance.choice(_ATTRIBUTES).replace('$', own)}}}"
        case 4:
            new = chance.choice(["", f"{old} " * count(chance, len(old) + 1)])
        case 5:
            new = chance.choice([*NUMERALS, *TEXTS, *(f'"{odd}"' for odd in TEXTS), "/*", "/** */", "//", "_"])
        case _:
            word = chance.choice(
                [own, chance.choice([*tables().terminals]), chance.choice(_WORD.findall(donor) or [own])]
            )
            new = chance.choice([word, f"{word} {old}"])
    return text[:start] + new + text[end:]


def run(content: bytes, folder: Path) -> str:
    text, _, candidate = content.decode(errors="surrogateescape").partition(_CANDIDATE)
    written = load_text(Source("fuzz.dfy", text))
    try:
        program = admitted(written)
        program = admit(program, candidate) if candidate and program.agent else program
    except SeveraError:
        _round_trip(written)
        return "parsed"
    _round_trip(program.written)
    emit(program, legacy=len(content) % 2 == 0)
    compiler = Machine(program).compiler
    for routine in program.routines.values():
        if not routine.ghost and not routine.has("model"):
            compiler.routine(routine.name)
    if program.agent:
        compiler.checks(program.agent, "requires")
        compiler.checks(program.agent, "ensures")
    return "admitted"


def _round_trip(written: tuple[t.Declaration, ...]) -> None:
    """Check that printing the declarations and parsing them again gives the same tree."""
    try:
        again = parse(Source("printed", show_program(written)))
    except SourceError as error:
        # The printer may add brackets, and so pass a limit.
        assert all(d.code in ("too-deep", "too-large") for d in error.diagnostics), "the printed text does not parse"
    else:
        assert again == written, "the printed text means something else"
