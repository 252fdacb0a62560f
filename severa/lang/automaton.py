"""An LALR parser that runs the tables which lark made from grammar.lark (see tables.py). It does not need lark."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from severa.lang.source import NOWHERE, Span

TABLES = Path(__file__).with_name("tables.json")
END = "$END"


class GrammarRule(NamedTuple):
    """One alternative of a rule of the grammar."""

    symbol: str
    """The nonterminal that it makes."""
    length: int
    """How many symbols it takes from the stack."""
    name: str
    """What the builder is asked for: its alias, or else the rule's own name."""
    kept: list[int | None]
    """Which of its parts it keeps. None stands for an optional part that is absent."""
    transparent: bool
    """Whether, if it keeps just one part, it is that part."""


class ParseTables:
    """The contents of tables.json. A state's row is unpacked when it is first needed, to keep the start quick."""

    def __init__(self) -> None:
        head, rules, self._rows = json.loads(TABLES.read_bytes())
        self.accept: int = head["accept"]
        self.terminals: dict[str, str] = head["terminals"]
        self.rules = [GrammarRule(*rule) for rule in rules]
        self.moves = cache(self._moves)

    def _moves(self, state: int) -> dict[str, int]:
        """For each symbol, the state to shift to or, if negative, the complement of the rule to reduce by."""
        moves = {}
        for move, symbols in self._rows[state].items():
            for symbol in symbols.split():
                moves[symbol] = int(move)
        return moves


tables = cache(ParseTables)


class _Spliced(list[Any]):
    """The parts of a rule whose name starts with `_`. They become parts of the rule that uses it."""


class LalrParser:
    """One parse. `build` gets each rule's name, place and parts, and returns what stands for it."""

    def __init__(self, build: Callable[[str, Span, list[Any]], Any]) -> None:
        self.tables = tables()
        self.build = build
        self.states = [0]
        self.values: list[tuple[Any, Span]] = []
        """What was built for each symbol on the stack. `states` is one longer, as it also has the initial state."""

    def fits(self, terminal: str) -> bool:
        """Whether this terminal can come next. The reductions are tried on a copy of the stack, so nothing changes."""
        moves = self.tables.moves
        stack = list(self.states)
        while (move := moves(stack[-1]).get(terminal)) is not None:
            if move >= 0:
                return True
            rule = self.tables.rules[~move]
            del stack[len(stack) - rule.length :]
            stack.append(moves(stack[-1])[rule.symbol])
            if terminal == END and stack[-1] == self.tables.accept:
                return True
        return False

    def feed(self, terminal: str, value: object, span: Span) -> None:
        """Take a terminal that fits."""
        while (move := self.tables.moves(self.states[-1])[terminal]) < 0:
            self._reduce(self.tables.rules[~move])
        self.states.append(move)
        self.values.append((value, span))

    def finish(self) -> Any:
        """What was parsed, if `END` fits."""
        while self.states[-1] != self.tables.accept:
            move = self.tables.moves(self.states[-1])[END]
            self._reduce(self.tables.rules[~move])
        return self.values[-1][0]

    def _reduce(self, rule: GrammarRule) -> None:
        """Replace a rule's symbols, which are on top of the stack, by the one that it makes."""
        start = len(self.values) - rule.length
        taken = self.values[start:]
        del self.values[start:], self.states[start + 1 :]
        # A rule that matched nothing has no place, and must not stretch the span of the one round it.
        places = [span for _, span in taken if span is not NOWHERE] or [NOWHERE]
        span = places[0].to(places[-1]) if len(places) > 1 else places[0]

        # Shape the parts as lark would: drop punctuation, put None for what is absent, and inline the `_` rules.
        parts = _Spliced()
        for i in rule.kept:
            part = None if i is None else taken[i][0]
            if not isinstance(part, _Spliced):
                parts.append(part)
            elif parts:
                parts += part
            else:
                parts = part  # Not copied, or a long list would take quadratic time.

        if rule.name.startswith("_"):
            value = parts
        elif rule.transparent and len(parts) == 1:
            value = parts[0]
        else:
            value = self.build(rule.name, span, parts)
        self.values.append((value, span))
        self.states.append(self.tables.moves(self.states[-1])[rule.symbol])
