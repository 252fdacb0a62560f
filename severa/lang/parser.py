"""Words to declarations, through lark's LALR parser.

Dafny settles a few things by looking far ahead: whether `<` opens type arguments, whether `(` starts a lambda. Here
such a word is offered to the parser in its special sense first, and in its plain sense if that does not fit.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
from lark import Lark, Token
from lark.lexer import Lexer
from lark.parsers.lalr_analysis import Shift

from severa.lang import tree as t
from severa.lang.builder import build
from severa.lang.lexer import CLOSING, OPENING, Word, words
from severa.lang.mistakes import refuse_unsupported, syntax_error
from severa.lang.source import MAX_SOURCE_BYTES, Diagnostic, Source, SourceError, Span, refusal
from severa.lang.walk import enforce_limits

MAX_DEPTH = 200
MAX_NODES = 100_000
GRAMMAR = Path(__file__).with_name("grammar.lark")

_STARTS = {"include", "datatype", "type", "const", "function", "predicate", "method", "lemma", "class", "module"}
_MODIFIERS = {"ghost", "opaque", "static", "twostate", "least", "greatest", "by"}
_DIRECTIONS = ("to", "downto")  # Keywords in a `for` loop, names anywhere else.
_END_A_LAMBDA_SEARCH = {*CLOSING, ";", "case", "ensures", "decreases"}


class SuppliedTokens(Lexer):
    """lark builds no lexer of its own: `_Declaration` feeds it."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, *state: Any) -> Iterator[Token]:
        return iter(())


@cache
def _tables() -> tuple[Lark, dict[str, str]]:
    """The parser, and the terminal of each keyword and symbol. Building it takes a while, so it is kept on disk."""
    # Passes over the tree recurse, several frames for each level of MAX_DEPTH.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 30 * MAX_DEPTH))
    stored: str | bool = False
    with contextlib.suppress(OSError):
        folder = platformdirs.user_cache_path("severa")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        stored = str(folder / f"grammar-{sys.implementation.cache_tag}")
    options: dict[str, Any] = {"parser": "lalr", "lexer": SuppliedTokens, "propagate_positions": True}
    try:
        lark = Lark(GRAMMAR.read_text("utf-8"), cache=stored, **options)
    except OSError:
        lark = Lark(GRAMMAR.read_text("utf-8"), **options)
    return lark, {term.pattern.value: term.name for term in lark.terminals if term.pattern.value not in _DIRECTIONS}


def parse(source: Source) -> tuple[t.Declaration, ...]:
    """Read a file's declarations. Each is parsed by itself, so that one mistake does not hide the next."""
    if len(source.text) > MAX_SOURCE_BYTES:
        raise refusal("too-large", f"over {MAX_SOURCE_BYTES:,} characters", Span(source, 0, 1), "shorten it")
    declarations: list[t.Declaration] = []
    faults: list[Diagnostic] = []
    for part in _split(words(source)):
        try:
            refuse_unsupported(part)
            declaration = replace(build(_Declaration(part).parse(), source), doc=part[0].doc)
            enforce_limits(declaration, depth=MAX_DEPTH, size=MAX_NODES)
            declarations.append(declaration)
        except SourceError as error:
            faults += error.diagnostics
            if len(faults) > 100:
                break
    if faults:
        raise SourceError(faults)
    return tuple(declarations)


def _split(found: Sequence[Word]) -> Iterator[Sequence[Word]]:
    start = depth = 0
    for i, word in enumerate(found):
        begins = word.text in _STARTS or (word.text == "ghost" and i + 1 < len(found) and found[i + 1].text in _STARTS)
        if begins and i > start and found[i - 1].text not in _MODIFIERS | _STARTS:
            # A keyword in the first column begins a declaration even if a bracket above was left open.
            if depth <= 0 or word.span.source.text[word.span.start - 1] == "\n":
                yield found[start:i]
                start, depth = i, 0
        depth += (word.text in OPENING) - (word.text in CLOSING)
    if found:
        yield found[start:]


class _Declaration:
    def __init__(self, part: Sequence[Word]) -> None:
        lark, self.terminals = _tables()
        self.words = part
        self.parser = lark.parse_interactive()
        self.arrows_taken: set[int] = set()

    def parse(self) -> Any:
        at = 0
        while at < len(self.words):
            word = self.words[at]
            if word.text == "calc" and self._fits("_HINT_CALC"):
                self._feed("_HINT_CALC", word)
            elif (word.kind == "NAME" or word.text == "(") and self._starts_lambda(at):
                self._feed("_LAMBDA", word)
            terminal = next((sense for sense in self._senses(at) if self._fits(sense)), None)
            if terminal is None:
                raise self._error(at)
            self._feed(terminal, word)
            at += 2 if terminal == "_FROM" else 1
        if not self._fits("$END"):
            raise self._error(at)
        return self._feed("$END", self.words[-1])

    def _text(self, at: int) -> str:
        return self.words[at].text if at < len(self.words) else ""

    def _senses(self, at: int) -> Iterator[str]:
        word = self.words[at]
        if word.text == "<" and self._text(at + 1) == "-":
            yield "_FROM"
        elif word.text == "<" and self._opens_type_arguments(at):
            yield "_GENERIC"
        elif word.text == "," and self._text(at + 1)[:1].isalpha() and self._text(at + 1) not in self.terminals:
            yield "_NEXT_BOUND"
        elif word.text in _DIRECTIONS:
            yield word.text.upper()
        elif word.text == "{":
            yield "_HINT"
        named_attribute = word.kind == "NAME" and self._text(at - 1) == "{:"
        yield word.kind if named_attribute else self.terminals.get(word.text, word.kind)
        if word.text == ";" and self._text(at - 1) == ")":
            yield "_THEN"

    def _opens_type_arguments(self, at: int) -> bool:
        angles = parentheses = 0
        for i in range(at, min(len(self.words), at + 200)):
            text = self._text(i)
            angles += (text == "<") - (text == ">")
            parentheses += (text == "(") - (text == ")")
            if angles == 0:
                return parentheses == 0 and self._text(i + 1) == "("
            if parentheses < 0 or not (self.words[i].kind == "NAME" or text in ("<", ">", "(", ")", ",", "->", "-->")):
                break
        return False

    def _starts_lambda(self, at: int) -> bool:
        if self.words[at].kind == "NAME" and self._text(at) in self.terminals:
            return False
        at += max(0, self.words[at].partner) + 1
        if self._text(at) not in ("=>", "requires") or not self._fits("_LAMBDA"):
            return False
        while at < len(self.words) and self._text(at) != "=>" and self._text(at) not in _END_A_LAMBDA_SEARCH:
            at += max(0, self.words[at].partner) + 1
        if self._text(at) != "=>" or at in self.arrows_taken:
            return False
        self.arrows_taken.add(at)
        return True

    def _fits(self, terminal: str) -> bool:
        """Whether the parser would shift this terminal, after any reductions. Nothing is changed."""
        state = self.parser.parser_state
        table, stack = state.parse_conf.states, list(state.state_stack)
        while terminal in table[stack[-1]]:
            action, rule = table[stack[-1]][terminal]
            if action is Shift:
                return True
            del stack[len(stack) - len(rule.expansion) :]
            stack.append(table[stack[-1]][rule.origin.name][1])
            if terminal == "$END" and stack[-1] == state.parse_conf.end_state:
                return True
        return False

    def _feed(self, terminal: str, word: Word) -> Any:
        if len(self.parser.parser_state.state_stack) > 10 * MAX_DEPTH:
            raise refusal("too-deep", f"this is nested over {MAX_DEPTH} deep", word.span, "move parts into functions")
        # lark carries places upwards only on tokens that have a line and a column; severa uses just the offsets.
        return self.parser.feed_token(Token(terminal, word.text, word.span.start, 1, 1, 1, 1, word.span.end))

    def _error(self, at: int) -> SourceError:
        choices = {**self.terminals, "a name": "NAME", "a string": "TEXT"}
        return syntax_error(self.words, at, {text for text, terminal in choices.items() if self._fits(terminal)})
