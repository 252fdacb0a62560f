"""Outlines, and the lowest layer of the parser that builds them: tokens, types and patterns.

An outline is a program's tokens, every one of them, grouped into nested parts.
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
        return [item for item in self.walk() if isinstance(item, DafnyToken)]


class OutlineBuilder:
    """A cursor over the tokens, which puts each one that it takes into the innermost open part."""

    def __init__(self, tokens: list[DafnyToken]) -> None:
        self.tokens = tokens
        self.position = 0
        self.open = [OutlinePart("program", 1)]

    def peek(self, ahead: int = 0) -> DafnyToken:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def at(self, *texts: str, ahead: int = 0) -> bool:
        """Whether the next token, or the one `ahead` of it, is one of these."""
        return self.peek(ahead).text in texts

    def take(self, count: int = 1) -> None:
        if self.position + count >= len(self.tokens):
            raise UnreadableDafnyError(self.tokens[-1].line, "the text ends too early")
        self.open[-1].items += self.tokens[self.position : self.position + count]
        self.position += count

    def accept(self, *texts: str) -> bool:
        """Take the next token if it is one of these, and return whether it was."""
        if found := self.at(*texts):
            self.take()
        return found

    def expect(self, *texts: str) -> None:
        if not self.accept(*texts):
            raise self.expected(" or ".join(f"`{text}`" for text in texts))

    def name(self, *other_kinds: str) -> None:
        """Take a name, or a token of one of the `other_kinds`."""
        if self.peek().kind not in ("name", *other_kinds):
            raise self.expected("a name")
        self.take()

    def listed(self, item: Callable[[], object]) -> None:
        """Read one or more items, with commas between them."""
        item()
        while self.accept(","):
            item()

    def sealed(self) -> None:
        """Take a pair of brackets and all between them as bare tokens, so that nothing can be inserted there."""
        closers: list[str] = []
        while True:
            if self.at(*CLOSER):
                closers.append(CLOSER[self.peek().text])
            elif not closers or (self.at(")", "]", "}") and not self.at(closers.pop())):
                raise self.expected("matching brackets")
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
        if depth > MAX_DEPTH:
            raise UnreadableDafnyError(self.peek().line, f"this is nested over {MAX_DEPTH} deep")

    def expected(self, what: str) -> UnreadableDafnyError:
        token = self.peek()
        found = "the end" if token.kind == "end" else f"`{token.text[:40]}`"
        return UnreadableDafnyError(token.line, f"expected {what}, but found {found}")


class TypeReader(OutlineBuilder):
    """Reads types and patterns, with Dafny's rule for telling `F<T>(x)` from comparisons.

    The `_after` methods only look ahead. They give the distance to what follows, or None if nothing fits.
    """

    def type(self, *, in_expression: bool = False) -> None:
        length = self._after_type(ahead=0, depth=0, in_expression=in_expression)
        if length is None:
            raise self.expected("a type")
        self.take(length)

    def type_arguments(self) -> None:
        self.take(self._after_arguments(ahead=0, depth=0, in_expression=True))

    def variable(self) -> None:
        self.name()
        if self.accept(":"):
            self.type()

    def pattern(self) -> None:
        with self.part("pattern"):
            if self.at("(") or (self.peek().kind == "name" and self.at("(", ahead=1)):
                self.take(1 if self.at("(") else 2)
                if not self.at(")"):
                    self.listed(self.pattern)
                self.expect(")")
            elif self.accept("-") or self.peek().kind in ("number", "text"):
                self.name("number", "text")
            elif not self.accept("true", "false", "null"):
                self.variable()

    def _after_type(self, ahead: int, depth: int, in_expression: bool) -> int | None:
        self.check_depth(depth)
        while True:
            token = self.peek(ahead)
            if token.kind == "scalar":
                ahead += 1
            elif token.kind == "name" or (token.kind == "keyword" and token.text.startswith(_COLLECTIONS)):
                ahead = self._after_arguments(ahead + 1, depth, in_expression)
                while self.at(".", ahead=ahead) and self.peek(ahead + 1).kind == "name":
                    ahead = self._after_arguments(ahead + 2, depth, in_expression)
            elif token.text == "(" and self.at(")", ahead=ahead + 1):
                ahead += 2
            elif token.text == "(" and (end := self._after_list(ahead, depth, ")")):
                ahead = end
            else:
                return None
            if not self.at("->", "-->", "~>", ahead=ahead):
                return ahead
            ahead += 1

    def _after_arguments(self, ahead: int, depth: int, in_expression: bool) -> int:
        if not self.at("<", ahead=ahead) or not (end := self._after_list(ahead, depth, ">")):
            return ahead
        follower = self.peek(end)
        is_operand = follower.kind in ("name", "number", "scientific", "text") or follower.text in _OPERAND_STARTS
        return ahead if in_expression and is_operand and follower.text not in ("least", "greatest") else end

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
