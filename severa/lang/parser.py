"""Words to declarations, through the LALR parser for grammar.lark.

Dafny settles a few things by looking far ahead: whether `<` opens type arguments, whether `(` starts a lambda. Here
such a word is offered to the parser in its special sense first, and in its plain sense if that does not fit.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

from severa.lang import tree as t
from severa.lang.automaton import END, LalrParser
from severa.lang.builder import DeclarationBuilder, TokenText
from severa.lang.lexer import CLOSING, OPENING, Token, tokenize
from severa.lang.source import MAX_ERRORS, MAX_SOURCE_BYTES, Diagnostic, Source, SourceError, Span, refusal
from severa.lang.syntax_errors import refuse_unsupported, syntax_error
from severa.lang.walk import MAX_DEPTH, enforce_limits

_STARTS = {"include", "datatype", "type", "const", "function", "predicate", "method", "lemma", "class", "module"}
_MODIFIERS = {"ghost", "opaque", "static", "twostate", "least", "greatest", "by"}
_DIRECTIONS = ("to", "downto")  # Keywords in a `for` loop, names anywhere else.
_END_A_LAMBDA_SEARCH = {*CLOSING, ";", "case", "ensures", "decreases"}


def parse(source: Source) -> tuple[t.Declaration, ...]:
    """Read a file's declarations. Each is parsed by itself, so that one mistake does not hide the next."""
    if len(source.text) > MAX_SOURCE_BYTES:
        raise refusal("too-large", f"over {MAX_SOURCE_BYTES:,} characters", Span(source, 0, 1), "shorten it")
    # Passes over the tree recurse, several frames for each level of MAX_DEPTH.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 30 * MAX_DEPTH))
    declarations: list[t.Declaration] = []
    errors: list[Diagnostic] = []
    for part in _split(tokenize(source)):
        try:
            refuse_unsupported(part)
            declaration = _documented(_Declaration(part).parse(), part)
            enforce_limits(declaration)
            declarations.append(declaration)
        except SourceError as error:
            errors += error.diagnostics
            if len(errors) > MAX_ERRORS:
                break
    if errors:
        raise SourceError(errors)
    return tuple(declarations)


def _documented(declaration: t.Declaration, part: Sequence[Token]) -> t.Declaration:
    """With the comment above it, and above each constructor or that constructor's bar."""
    if isinstance(declaration, t.Datatype):
        docs, doc = {}, ""
        for word in part[1:]:
            docs[word.span.start] = doc = word.doc if word.text in ("|", "=") else doc or word.doc
        constructors = tuple(replace(c, doc=docs[c.span.start]) for c in declaration.constructors)
        declaration = replace(declaration, constructors=constructors)
    return replace(declaration, doc=part[0].doc)


def _split(found: Sequence[Token]) -> Iterator[Sequence[Token]]:
    start = depth = 0
    for i, word in enumerate(found):
        begins = word.text in _STARTS or (word.text == "ghost" and i + 1 < len(found) and found[i + 1].text in _STARTS)
        begins = begins and i > start and found[i - 1].text not in _MODIFIERS | _STARTS
        # A keyword in the first column begins a declaration even if a bracket above was left open.
        if begins and (depth <= 0 or word.span.source.text[word.span.start - 1] == "\n"):
            yield found[start:i]
            start, depth = i, 0
        depth += (word.text in OPENING) - (word.text in CLOSING)
    if found:
        yield found[start:]


class _Declaration:
    def __init__(self, part: Sequence[Token]) -> None:
        self.words = part
        self.parser = LalrParser(DeclarationBuilder().build)
        self.terminals = {text: name for text, name in self.parser.tables.terminals.items() if text not in _DIRECTIONS}
        self.arrows_taken: set[int] = set()

    def parse(self) -> t.Declaration:
        at = 0
        while at < len(self.words):
            word = self.words[at]
            if word.text == "calc" and self.parser.fits("_HINT_CALC"):
                self._feed("_HINT_CALC", word)
            elif (word.kind == "NAME" or word.text == "(") and self._starts_lambda(at):
                self._feed("_LAMBDA", word)
            terminal = next((sense for sense in self._senses(at) if self.parser.fits(sense)), None)
            if terminal is None:
                raise self._error(at)
            self._feed(terminal, word)
            at += 2 if terminal == "_FROM" else 1
        if not self.parser.fits(END):
            raise self._error(at)
        declaration: t.Declaration = self.parser.finish()
        return declaration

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
        if self._text(at) not in ("=>", "requires") or not self.parser.fits("_LAMBDA"):
            return False
        while at < len(self.words) and self._text(at) != "=>" and self._text(at) not in _END_A_LAMBDA_SEARCH:
            at += max(0, self.words[at].partner) + 1
        if self._text(at) != "=>" or at in self.arrows_taken:
            return False
        self.arrows_taken.add(at)
        return True

    def _feed(self, terminal: str, word: Token) -> None:
        if len(self.parser.states) > 10 * MAX_DEPTH:
            raise refusal("too-deep", f"this is nested over {MAX_DEPTH} deep", word.span, "move parts into functions")
        self.parser.feed(terminal, TokenText(word), word.span)

    def _error(self, at: int) -> SourceError:
        choices = {**self.terminals, "a name": "NAME", "a string": "TEXT"}
        return syntax_error(self.words, at, {text for text, terminal in choices.items() if self.parser.fits(terminal)})
