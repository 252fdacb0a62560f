"""Outlines, and the lowest layer of the parser that builds them: tokens, types and patterns.

An outline is a program's tokens, every one of them, grouped into nested parts: a concrete syntax tree, with only
the structure that tells where an annotation may be inserted. For example, `assert P(x);` is

    assert[ `assert` expression[ `P` brackets[ `(` expression[ `x` ] `)` ] ] `;` ]
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from severa.library.dafny.scanner import DafnyToken, UnreadableDafnyError

MAX_DEPTH = 120  # well within Python's own limit, at five calls a level
CLOSER = {"(": ")", "[": "]", "{": "}", "{:": "}"}

_COLLECTIONS = ("set", "iset", "multiset", "seq", "map", "imap", "array")
# In an expression, `a<b>` is two comparisons only before one of these, a literal or a name.
_OPERAND_STARTS = (
    *("-", "!", "|", "true", "false", "null", "this", "old", "fresh", "allocated", "unchanged", "if", "match"),
    *("forall", "exists", "set", "iset", "multiset", "seq", "map", "imap", "assert", "assume", "expect", "reveal"),
    *("calc", ":-"),
)


@dataclass(slots=True)
class OutlinePart:
    """A node of an outline, such as a `block` or an `expression`, with its tokens and inner parts in order."""

    kind: str
    line: int
    items: list[OutlinePart | DafnyToken] = field(default_factory=list)

    def walk(self) -> Iterator[OutlinePart | DafnyToken]:
        """Yield this part and all that is in it, in the order of the text."""
        waiting: list[OutlinePart | DafnyToken] = [self]
        while waiting:
            item = waiting.pop()
            yield item
            if isinstance(item, OutlinePart):
                waiting += reversed(item.items)

    def tokens(self) -> list[DafnyToken]:
        """Return the tokens of this part and of all the parts in it."""
        return [item for item in self.walk() if isinstance(item, DafnyToken)]


class OutlineBuilder:
    """A cursor over the tokens, which puts each one that it takes into the innermost open part."""

    def __init__(self, tokens: list[DafnyToken]) -> None:
        self.tokens = tokens
        self.position = 0
        self.open = [OutlinePart("program", line=1)]
        """The parts that have begun and not ended, outermost first."""

    def peek(self, ahead: int = 0) -> DafnyToken:
        """Return the next token, or the one `ahead` of it. Past the last there is only the `end` token."""
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def at(self, *texts: str, ahead: int = 0) -> bool:
        """Whether the next token, or the one `ahead` of it, is one of these."""
        return self.peek(ahead).text in texts

    def take(self, count: int = 1) -> None:
        """Move the next tokens into the open part. The `end` token is never taken, so every loop stops there."""
        if self.position + count >= len(self.tokens):
            raise UnreadableDafnyError(self.tokens[-1].line, "the text ends too early")
        self.open[-1].items += self.tokens[self.position : self.position + count]
        self.position += count

    def accept(self, *texts: str) -> bool:
        """Take the next token if it is one of these, and return whether it was."""
        if not self.at(*texts):
            return False
        self.take()
        return True

    def expect(self, *texts: str) -> None:
        """Take the next token, which must be one of these."""
        if not self.accept(*texts):
            raise self.expected(" or ".join(f"`{text}`" for text in texts))

    def name(self, *other_kinds: str) -> None:
        """Take a name, or a token of one of the `other_kinds`."""
        if self.peek().kind not in ("name", *other_kinds):
            raise self.expected("a name")
        self.take()

    def comma_separated(self, item: Callable[[], object]) -> None:
        """Read one or more items, with commas between them."""
        item()
        while self.accept(","):
            item()

    def verbatim_brackets(self) -> None:
        """Take a pair of brackets and all between them as bare tokens, so that nothing can be inserted there."""
        closers: list[str] = []
        while True:
            text = self.peek().text
            if text in CLOSER:
                closers.append(CLOSER[text])
            elif not closers:
                raise self.expected("matching brackets")
            elif text in (")", "]", "}"):
                if text != closers[-1]:
                    raise self.expected("matching brackets")
                closers.pop()
            self.take()
            if not closers:
                return

    @contextmanager
    def part(self, kind: str) -> Iterator[OutlinePart]:
        """Open a part, which gets all that is taken in the block."""
        self.check_depth(len(self.open))
        part = OutlinePart(kind, self.peek().line)
        self.open[-1].items.append(part)
        self.open.append(part)
        yield part
        self.open.pop()

    def check_depth(self, depth: int) -> None:
        """Refuse nesting that would overflow the parser's stack."""
        if depth > MAX_DEPTH:
            raise UnreadableDafnyError(self.peek().line, f"this is nested over {MAX_DEPTH} deep")

    def expected(self, what: str) -> UnreadableDafnyError:
        """Return the error for a next token that is not `what`, for the caller to raise."""
        token = self.peek()
        found = "the end" if token.kind == "end" else token.quoted()
        return UnreadableDafnyError(token.line, f"expected {what}, but found {found}")


class TypeReader(OutlineBuilder):
    """Reads types and patterns, with Dafny's rule for telling `F<T>(x)` from comparisons.

    The `_after` methods only look ahead. They give the distance to what follows, or None if nothing fits.
    """

    def type(self, *, in_expression: bool = False) -> None:
        """Read a type. `in_expression` says that a `<` after it may be a comparison, as in `x as T < y`."""
        length = self._after_type(ahead=0, depth=0, in_expression=in_expression)
        if length is None:
            raise self.expected("a type")
        self.take(length)

    def type_arguments(self) -> None:
        """Read the `<...>` after a name in an expression, if that is not a comparison."""
        self.take(self._after_arguments(ahead=0, depth=0, in_expression=True))

    def variable(self) -> None:
        """Read `x` or `x: T`."""
        self.name()
        if self.accept(":"):
            self.type()

    def pattern(self) -> None:
        """Read a constructor's or a tuple's pattern, a literal, or a variable."""
        with self.part("pattern"):
            is_constructor = self.peek().kind == "name" and self.at("(", ahead=1)
            if is_constructor or self.at("("):
                self.take(2 if is_constructor else 1)
                if not self.at(")"):
                    self.comma_separated(self.pattern)
                self.expect(")")
            elif self.accept("-") or self.peek().kind in ("number", "text"):
                self.name("number", "text")
            elif not self.accept("true", "false", "null"):
                self.variable()

    def _after_type(self, ahead: int, depth: int, in_expression: bool) -> int | None:
        """Look past a type. Each turn of the loop passes one side of an arrow, as in `A -> B -> C`."""
        self.check_depth(depth)
        while True:
            token = self.peek(ahead)
            is_collection = token.kind == "keyword" and token.text.startswith(_COLLECTIONS)  # `array2?` too
            if token.kind == "scalar":
                ahead += 1
            elif token.kind == "name" or is_collection:
                # Each segment of `M.List<T>` may have arguments.
                ahead = self._after_arguments(ahead + 1, depth, in_expression)
                while self.at(".", ahead=ahead) and self.peek(ahead + 1).kind == "name":
                    ahead = self._after_arguments(ahead + 2, depth, in_expression)
            elif token.text != "(":
                return None
            elif self.at(")", ahead=ahead + 1):  # the empty tuple
                ahead += 2
            else:
                end = self._after_list(ahead, depth, ")")
                if end is None:
                    return None
                ahead = end

            if not self.at("->", "-->", "~>", ahead=ahead):
                return ahead
            ahead += 1

    def _after_arguments(self, ahead: int, depth: int, in_expression: bool) -> int:
        """Look past type arguments. If there are none, the distance stays as it is."""
        if not self.at("<", ahead=ahead):
            return ahead
        end = self._after_list(ahead, depth, ">")
        if end is None:
            return ahead
        if in_expression and _starts_operand(self.peek(end)):
            return ahead  # In `f(a < b, c > d)`, these were comparisons.
        return end

    def _after_list(self, ahead: int, depth: int, closer: str) -> int | None:
        """Look past a list of types. `ahead` is at its opening bracket, and then at each comma."""
        while True:
            start = ahead + 2 if self.at("ghost", ahead=ahead + 1) else ahead + 1
            end = self._after_type(start, depth + 1, in_expression=False)
            if end is None:
                return None
            if not self.at(",", ahead=end):
                return end + 1 if self.at(closer, ahead=end) else None
            ahead = end


def _starts_operand(token: DafnyToken) -> bool:
    """Whether Dafny takes this token, after a `>`, for the right side of a comparison."""
    if token.text in ("least", "greatest"):
        return False  # They are scanned as names, but here they begin the next declaration.
    return token.kind in ("name", "number", "scientific", "text") or token.text in _OPERAND_STARTS
