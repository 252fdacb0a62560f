"""Types, patterns and Dafny's rule for telling `F<T>(x)` from comparisons."""

from severa.library.dafny.outline import Reader

_COLLECTIONS = ("set", "iset", "multiset", "seq", "map", "imap", "array")
# In an expression, `a<b>` is two comparisons only before one of these, a literal or a name.
_OPERAND_STARTS = (
    *("-", "!", "|", "true", "false", "null", "this", "old", "fresh", "allocated", "unchanged", "if", "match"),
    *("forall", "exists", "set", "iset", "multiset", "seq", "map", "imap", "assert", "assume", "expect", "reveal"),
    *("calc", ":-"),
)


class TypeReader(Reader):
    """The `_after` methods only look ahead. They give the distance to what follows, or None if nothing fits."""

    def type(self, *, in_expression: bool = False) -> None:
        length = self._after_type(0, 0, in_expression)
        if length is None:
            raise self.expected("a type")
        self.take(length)

    def type_arguments(self) -> None:
        self.take(self._after_arguments(0, 0, True))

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
        while end := self._after_type(ahead + 1 + self.at("ghost", ahead=ahead + 1), depth + 1, False):
            if not self.at(",", ahead=end):
                return end + 1 if self.at(closer, ahead=end) else None
            ahead = end
        return None
