"""Has lark turn grammar.lark into the LALR tables in tables.json, which would take too long to build at every start.

After a change to the grammar, run `python -m severa.lang.tables`. A test fails until that is done.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from lark import Lark
from lark.grammar import Rule, Terminal
from lark.lexer import Lexer
from lark.parsers.lalr_analysis import Shift

from severa.lang.automaton import TABLES

GRAMMAR = TABLES.with_name("grammar.lark")


class _NoLexer(Lexer):
    """lark builds no lexer of its own: lexer.py reads the tokens."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, *state: Any) -> Iterator[Any]:
        return iter(())


def generate() -> str:
    """The text of tables.json. States are numbered in the order in which they are reached, so it is always the same."""
    lark = Lark(GRAMMAR.read_text("utf-8"), parser="lalr", lexer=_NoLexer, debug=True)
    table = lark.parse_interactive().parser_state.parse_conf.parse_table
    reached = [table.start_states["start"]]
    numbers = {reached[0]: 0}
    rules: dict[Rule, int] = {}
    rows = []
    for state in reached:  # grows as new states are found
        row: dict[int, list[str]] = {}
        for symbol, (action, target) in sorted(table.states[state].items()):
            if action is Shift and target not in numbers:
                numbers[target] = len(reached)
                reached.append(target)
            # A shift is stored as the state's number, and a reduction as the complement of the rule's.
            move = numbers[target] if action is Shift else ~rules.setdefault(target, len(rules))
            row.setdefault(move, []).append(symbol)
        rows.append({move: " ".join(symbols) for move, symbols in row.items()})
    terminals = {term.pattern.value: term.name for term in lark.terminals}
    head = {"accept": numbers[table.end_states["start"]], "terminals": dict(sorted(terminals.items()))}
    rule_lines = _json_lines(map(_rule, rules))
    return f"[{_json_lines([head])},\n[{rule_lines}],\n[{_json_lines(rows)}]]\n"


def _json_lines(items: Iterable[object]) -> str:
    """One item a line, so that a change to the grammar makes a diff that can be read."""
    return ",\n".join(json.dumps(item, separators=(",", ":")) for item in items)


def _rule(rule: Rule) -> list[object]:
    """The fields of an `automaton.GrammarRule`."""
    options = rule.options
    symbols = enumerate(rule.expansion)
    kept: list[int | None] = []
    # lark expands `[x]` into a rule with `x` and one without. `empty_indices` marks where the second lacks it.
    for absent in options.empty_indices or [False] * len(rule.expansion):
        if absent:
            kept.append(None)
            continue
        i, symbol = next(symbols)
        if options.keep_all_tokens or not (isinstance(symbol, Terminal) and symbol.filter_out):
            kept.append(i)
    name = rule.alias or options.template_source or rule.origin.name
    return [rule.origin.name, len(rule.expansion), name, kept, options.expand1 and not rule.alias]


if __name__ == "__main__":
    TABLES.write_text(generate(), "utf-8")
