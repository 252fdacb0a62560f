"""Parses tokens into declarations, through the LALR parser for grammar.lark.

Dafny settles a few things by looking far ahead: whether `<` opens type arguments, whether `(` starts a lambda. Here
such a token is offered to the parser as a special terminal first, and as its plain one if that does not fit.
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
_MAX_TYPE_ARGUMENT_TOKENS = 200
# What one level of nesting may cost: frames in the passes that recurse over the tree, and states of the parser.
_FRAMES_PER_LEVEL = 30
_STATES_PER_LEVEL = 10
_END_A_LAMBDA_SEARCH = {*CLOSING, ";", "case", "ensures", "decreases"}


def parse(source: Source) -> tuple[t.Declaration, ...]:
    """Read a file's declarations. Each is parsed by itself, so that one mistake does not hide the next."""
    if len(source.text) > MAX_SOURCE_BYTES:
        raise refusal("too-large", f"over {MAX_SOURCE_BYTES:,} characters", Span(source, 0, 1), "shorten it")
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES_PER_LEVEL * MAX_DEPTH))
    declarations: list[t.Declaration] = []
    errors: list[Diagnostic] = []
    for part in _split(tokenize(source)):
        try:
            refuse_unsupported(part)
            declaration = _documented(_DeclarationParser(part).parse(), part)
            enforce_limits(declaration)
            declarations.append(declaration)
        except SourceError as error:
            errors += error.diagnostics
            if len(errors) > MAX_ERRORS:
                break
    if errors:
        raise SourceError(errors)
    return tuple(declarations)


def _documented(declaration: t.Declaration, tokens: Sequence[Token]) -> t.Declaration:
    """The declaration with the comment above it, and above each constructor or that constructor's bar."""
    if isinstance(declaration, t.Datatype):
        doc_at: dict[int, str] = {}
        doc = ""
        for token in tokens[1:]:
            # The first comment from one bar to the next belongs to the constructor between them.
            if token.text in ("|", "=") or not doc:
                doc = token.doc
            doc_at[token.span.start] = doc
        documented = [replace(each, doc=doc_at[each.span.start]) for each in declaration.constructors]
        declaration = replace(declaration, constructors=tuple(documented))
    return replace(declaration, doc=tokens[0].doc)


def _split(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """The tokens of each declaration."""
    start = depth = 0
    for i, token in enumerate(tokens):
        if i > start and _is_first_keyword(tokens, i):
            # A keyword in the first column begins a declaration even if a bracket above was left open.
            in_first_column = token.span.source.text[token.span.start - 1] == "\n"
            if depth <= 0 or in_first_column:
                yield tokens[start:i]
                start = i
                depth = 0
        if token.text in OPENING:
            depth += 1
        elif token.text in CLOSING:
            depth -= 1
    if tokens:
        yield tokens[start:]


def _is_first_keyword(tokens: Sequence[Token], i: int) -> bool:
    """Whether a declaration could begin at this token, which is not the file's first."""
    keyword = tokens[i]
    if keyword.text == "ghost" and i + 1 < len(tokens):
        keyword = tokens[i + 1]
    # After a modifier or another keyword, as in `function method`, the declaration has already begun.
    return keyword.text in _STARTS and tokens[i - 1].text not in _MODIFIERS | _STARTS


class _DeclarationParser:
    """Feeds the tokens of one declaration to the LALR parser, choosing a terminal for each."""

    def __init__(self, part: Sequence[Token]) -> None:
        self.tokens = part
        self.parser = LalrParser(DeclarationBuilder().build)
        self.terminals = {text: name for text, name in self.parser.tables.terminals.items() if text not in _DIRECTIONS}
        self.arrows_taken: set[int] = set()
        """The positions of the `=>` tokens that already belong to a lambda."""

    def parse(self) -> t.Declaration:
        at = 0
        while at < len(self.tokens):
            token = self.tokens[at]
            # These two terminals have no text: they only tell the parser what the coming token begins.
            if token.text == "calc" and self.parser.fits("_HINT_CALC"):
                self._feed("_HINT_CALC", token)
            elif (token.kind == "NAME" or token.text == "(") and self._starts_lambda(at):
                self._feed("_LAMBDA", token)
            terminal = next(filter(self.parser.fits, self._terminals_for(at)), None)
            if terminal is None:
                raise self._error(at)
            self._feed(terminal, token)
            at += 2 if terminal == "_FROM" else 1  # `<-` is two tokens, as it must be in `a<-1`.
        if not self.parser.fits(END):
            raise self._error(at)
        declaration: t.Declaration = self.parser.finish()
        return declaration

    def _text(self, at: int) -> str:
        """The text of the token at this position, or "" past the last."""
        return self.tokens[at].text if at < len(self.tokens) else ""

    def _terminals_for(self, at: int) -> Iterator[str]:
        """The terminals that a token may stand for, in the order in which they are to be tried."""
        token = self.tokens[at]
        following = self._text(at + 1)
        if token.text == "<" and following == "-":
            yield "_FROM"  # `forall x <- s`
        elif token.text == "<" and self._opens_type_arguments(at):
            yield "_GENERIC"  # `F<int>(x)`
        elif token.text == "," and following[:1].isalpha() and following not in self.terminals:
            yield "_NEXT_BOUND"  # `forall x | P(x), y`, where the comma does not end the quantifier
        elif token.text in _DIRECTIONS:
            yield token.text.upper()
        elif token.text == "{":
            yield "_HINT"  # in a `calc`, where a line could also start with a set

        # Its plain terminal. An attribute's name is a name even if it is a keyword.
        if token.kind == "NAME" and self._text(at - 1) == "{:":
            yield token.kind
        else:
            yield self.terminals.get(token.text, token.kind)

        # This comes last, so that a `;` ends the statement wherever it can.
        if token.text == ";" and self._text(at - 1) == ")":
            yield "_THEN"  # `Lemma(); value`

    def _opens_type_arguments(self, at: int) -> bool:
        """Whether this `<` is followed by what could be types, then `>`, then the `(` of a call."""
        angles = parentheses = 0
        for i in range(at, min(len(self.tokens), at + _MAX_TYPE_ARGUMENT_TOKENS)):
            text = self._text(i)
            angles += {"<": 1, ">": -1}.get(text, 0)
            parentheses += {"(": 1, ")": -1}.get(text, 0)
            if angles == 0:
                return parentheses == 0 and self._text(i + 1) == "("
            fits_a_type = self.tokens[i].kind == "NAME" or text in ("<", ">", "(", ")", ",", "->", "-->")
            if parentheses < 0 or not fits_a_type:
                break
        return False

    def _after(self, at: int) -> int:
        """The position after a token or, if it opens a bracket, after all that the bracket holds."""
        return at + max(0, self.tokens[at].partner) + 1

    def _starts_lambda(self, at: int) -> bool:
        """Whether this name or bracket is a lambda's parameters. If so, the lambda's `=>` is marked as taken."""
        if self.tokens[at].kind == "NAME" and self._text(at) in self.terminals:
            return False
        at = self._after(at)
        if self._text(at) not in ("=>", "requires") or not self.parser.fits("_LAMBDA"):
            return False
        # A `requires` may also be the routine's next clause. It is the lambda's only if a free `=>` comes after it.
        while at < len(self.tokens) and self._text(at) != "=>" and self._text(at) not in _END_A_LAMBDA_SEARCH:
            at = self._after(at)
        if self._text(at) != "=>" or at in self.arrows_taken:
            return False
        self.arrows_taken.add(at)
        return True

    def _feed(self, terminal: str, token: Token) -> None:
        if len(self.parser.states) > _STATES_PER_LEVEL * MAX_DEPTH:
            raise refusal("too-deep", f"this is nested over {MAX_DEPTH} deep", token.span, "move parts into functions")
        self.parser.feed(terminal, TokenText(token), token.span)

    def _error(self, at: int) -> SourceError:
        """The error for a token that does not fit, worded from all the tokens that would."""
        choices = {**self.terminals, "a name": "NAME", "a string": "TEXT"}
        expected = {text for text, terminal in choices.items() if self.parser.fits(terminal)}
        return syntax_error(self.tokens, at, expected)
