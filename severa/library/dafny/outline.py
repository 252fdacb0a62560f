"""An outline is a program's tokens, every one of them, grouped into nested parts. `Reader` builds one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from severa.library.dafny.scanner import Token, Unreadable

MAX_DEPTH = 120  # well within Python's own limit, at five calls a level
CLOSER = {"(": ")", "[": "]", "{": "}", "{:": "}"}


@dataclass(slots=True)
class Part:
    kind: str
    line: int
    items: list[Part | Token] = field(default_factory=list)

    def walk(self) -> Iterator[Part | Token]:
        """This part and all that is in it, in the order of the text."""
        waiting: list[Part | Token] = [self]
        while waiting:
            yield (item := waiting.pop())
            if isinstance(item, Part):
                waiting += reversed(item.items)

    def tokens(self) -> list[Token]:
        return [item for item in self.walk() if isinstance(item, Token)]


class Reader:
    """Moves through the tokens, and puts each into the innermost open part."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens, self.position = tokens, 0
        self.open = [Part("program", 1)]

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def at(self, *texts: str, ahead: int = 0) -> bool:
        return self.peek(ahead).text in texts

    def take(self, count: int = 1) -> None:
        if self.position + count >= len(self.tokens):
            raise Unreadable(self.tokens[-1].line, "the text ends too early")
        self.open[-1].items += self.tokens[self.position : self.position + count]
        self.position += count

    def accept(self, *texts: str) -> bool:
        if found := self.at(*texts):
            self.take()
        return found

    def expect(self, *texts: str) -> None:
        if not self.accept(*texts):
            raise self.expected(" or ".join(f"`{text}`" for text in texts))

    def name(self, *other_kinds: str) -> None:
        if self.peek().kind not in ("name", *other_kinds):
            raise self.expected("a name")
        self.take()

    def listed(self, item: Callable[[], object]) -> None:
        item()
        while self.accept(","):
            item()

    def sealed(self) -> None:
        """A pair of brackets and all between them, with no inner structure: so nothing can be inserted there."""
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
    def part(self, kind: str) -> Iterator[Part]:
        self.check_depth(len(self.open))
        part = Part(kind, self.peek().line)
        self.open[-1].items.append(part)
        self.open.append(part)
        yield part
        self.open.pop()

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise Unreadable(self.peek().line, f"this is nested over {MAX_DEPTH} deep")

    def expected(self, what: str) -> Unreadable:
        token = self.peek()
        found = "the end" if token.kind == "end" else f"`{token.text[:40]}`"
        return Unreadable(token.line, f"expected {what}, but found {found}")
