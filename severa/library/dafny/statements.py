"""The parser's top layer: statements, clauses and declarations."""

from collections.abc import Callable
from itertools import pairwise

from severa.library.dafny.expressions import BEFORE_SEMICOLON, IN_SIGNATURE, Continuations, ExpressionReader
from severa.library.dafny.outline import OutlinePart
from severa.library.dafny.scanner import DafnyToken

_FUNCTIONS = ("function", "predicate", "copredicate")
_METHODS = ("method", "constructor", "iterator", "lemma", "colemma")
_DECLARATION_STARTS = (
    *_FUNCTIONS,
    *_METHODS,
    *("abstract", "ghost", "static", "opaque", "protected", "replaceable", "twostate", "least", "greatest"),
    *("inductive", "module", "import", "export", "class", "trait", "datatype", "codatatype", "newtype", "type"),
    *("var", "const", "@"),
)
_LOOP_CLAUSES = ("invariant", "decreases", "modifies")


def outline(tokens: list[DafnyToken]) -> OutlinePart:
    """Parse a whole program. Raises `UnreadableDafnyError`."""
    return _ProgramReader(tokens).program()


class _ProgramReader(ExpressionReader):
    def __init__(self, tokens: list[DafnyToken]) -> None:
        super().__init__(tokens)
        self.jump_targets = {label.text for jump, label in pairwise(tokens) if jump.text in ("break", "continue")}

    def program(self) -> OutlinePart:
        """Read the routines. Only they can hold annotations, so all between them stays bare tokens."""
        depth = 0
        while self.peek().kind != "end" or depth:
            if self.at(*_FUNCTIONS, *_METHODS):
                self._routine()
            elif self.at("{:", "(", "["):
                self.sealed()
            else:
                depth += self.at("{") - self.at("}")
                if depth < 0:
                    raise self.expected("a declaration")
                self.take()
        return self.open[0]

    def _routine(self) -> None:
        is_function = self.at(*_FUNCTIONS)
        if is_function:
            kind = "function"
        elif self.at("lemma", "colemma"):
            kind = "lemma"
        else:
            kind = "method"
        with self.part(kind):
            self.take(2 if is_function and self.at("method", ahead=1) else 1)
            self.attributes()
            self._signature()
            self._clauses(IN_SIGNATURE, "requires", "ensures", "reads", "modifies", "decreases", "yield")
            if self.at("{") and not is_function:
                self._block()
            elif self.at("{"):
                with self.part("function body"):
                    self.take()
                    self.expression()
                    self.expect("}")
                if self.accept("by"):
                    self.expect("method")
                    self._block()
        if self.peek().kind != "end" and not self.at("}", *_DECLARATION_STARTS):
            raise self.expected("a declaration")

    def _signature(self) -> None:
        if self.peek().kind in ("name", "number"):
            with self.part("name"):
                self.take()
        if self.accept("..."):
            return
        angles = 0
        while angles or self.at("<"):
            angles += self.at("<") - self.at(">")
            self.take()
        if self.at("["):
            self.sealed()
        self.sealed()
        if self.accept("returns", "yields"):
            self.sealed()
        elif self.accept(":"):
            if self.at("(") and self.at(":", ahead=2):
                self.sealed()
            else:
                self.type()

    def _clauses(self, allow: Continuations, *keywords: str) -> None:
        while self.at(*keywords):
            with self.part(self.peek().text) as clause:
                self.take(2 if self.at("yield") else 1)
                self.attributes()
                if self.at("to") and clause.kind == "decreases":  # Dafny may join this to the clause before
                    raise self.expected("a measure")
                if clause.kind in ("decreases", "modifies", "reads"):
                    self.listed(lambda: self.frame(allow))
                else:
                    if clause.kind == "requires":
                        self._label()
                    self.expression(allow)
                self.accept(";")

    def _label(self) -> None:
        if self.peek().kind in ("name", "number") and self.at(":", ahead=1):
            self.take(2)

    def _block(self) -> None:
        with self.part("block"):
            self.expect("{")
            self._statements()
            self.expect("}")

    def _statements(self) -> None:
        while not self.at("}", "case"):
            self.statement()

    def statement(self) -> None:
        if self.at("{"):
            return self._block()
        with self.part(self.peek().text if self.peek().kind == "keyword" else "statement") as part:
            if self.at("label", "@"):
                self._prefixed()
            elif self.at("if"):
                self._if()
            elif self.accept("match"):
                self.attributes()
                self.expression()
                self._cases(self.case_pattern)
            elif self.at("while", "for"):
                part.kind = "loop" if self._loop() else "loop with no body"
            elif self.accept("forall"):
                part.kind = "forall" if self._forall() else "forall with no body"
            elif self.accept("calc"):
                self._calc()
            elif self.at("opaque") and self.at("{", "ensures", "modifies", ahead=1):
                self.take()
                self._clauses(IN_SIGNATURE, "ensures", "modifies")
                self._block()
            else:
                self._simple(part)
                if self.accept("by") or (part.kind == "modify" and self.at("{")):
                    self._block()
                else:
                    self.expect(";")

    def _prefixed(self) -> None:
        """An attribute, or a label that is jumped to, holds its statement, so that nothing can come between them."""
        if self.accept("@"):
            self.name()
            if self.at("("):
                self.sealed()
            self.statement()
        else:
            self.expect("label")
            is_target = self.peek().text in self.jump_targets
            self.name("number")
            self.expect(":")
            if is_target:
                self.statement()

    def _simple(self, part: OutlinePart) -> None:
        """Read a statement up to its `;` or `by`."""
        if self.accept("assert", "assume"):
            self.attributes()
            self._label()
            self.expression(BEFORE_SEMICOLON)
        elif self.at("hide") and (self.peek(1).kind == "name" or self.at("*", ahead=1)):
            self.take()
            self.listed(self._value)
        elif self.accept("expect", "print", "reveal", "modify", "return", "yield", "new"):
            self.attributes()
            if not self.at(";"):
                self.listed(self._value)
        elif self.at("break", "continue"):
            while self.accept("break", "continue"):
                pass
            if not self.at(";"):
                self.name("number")
        elif self.at("ghost", "var"):
            part.kind = "var"
            self.accept("ghost")
            self.expect("var")
            self.listed(self._declared)
            self._assigned()
        else:
            if not self.at(":-"):
                self.listed(self._value)
            part.kind = "assignment" if self._assigned() else "call"

    def _declared(self) -> None:
        self.attributes()
        self.pattern()
        self.attributes()

    def _assigned(self) -> bool:
        """Read an assignment's operator and right-hand side, and return whether there was one."""
        if self.accept(":|", ":-"):
            self.accept("assume", "assert", "expect")
            self.attributes()
        elif not self.accept(":="):
            return False
        self.listed(self._value)
        return True

    def _value(self) -> None:
        if self.accept("new"):
            if not self.at("["):
                self.type()
            while self.at("[", "("):
                self.brackets(self.peek().text)
        else:
            self.frame(BEFORE_SEMICOLON)
        self.attributes()

    def _if(self) -> None:
        while self.accept("if"):
            self.attributes()
            if self._at_cases():
                return self._cases(self._case_condition)
            if not self.accept("*"):
                self.condition()
            self._block()
            if not self.accept("else"):
                return None
        return self._block()

    def _loop(self) -> bool:
        """Read a `while` or a `for`, and return whether it has a body."""
        is_for = self.at("for")
        self.take()
        self.attributes()
        if is_for:
            self.variable()
            self.expect(":=")
            self.expression(IN_SIGNATURE)
            self.expect("to", "downto")
            self.frame(IN_SIGNATURE)
        elif self.at(*_LOOP_CLAUSES) or self._at_cases():
            self._clauses(BEFORE_SEMICOLON, *_LOOP_CLAUSES)
            self._cases(self._case_condition)
            return True
        elif not self.accept("*"):
            self.expression()
        self._clauses(BEFORE_SEMICOLON, *_LOOP_CLAUSES)
        return self._body()

    def _forall(self) -> bool:
        """Read a `forall` statement, and return whether it has a body."""
        bracketed = self.accept("(")
        if self.peek().kind == "name":
            self.domain(Continuations())
        if bracketed:
            self.expect(")")
        self._clauses(BEFORE_SEMICOLON, "ensures")
        return self._body()

    def _body(self) -> bool:
        if found := self.at("{"):
            self._block()
        return found

    def _at_cases(self) -> bool:
        return self.at("case") or (self.at("{") and self.at("case", ahead=1))

    def _case_condition(self) -> None:
        self.condition(Continuations(lambdas=False))

    def _cases(self, head: Callable[[], None]) -> None:
        braced = self.accept("{")
        if not braced and not self.at("case"):
            raise self.expected("`case`")
        while self.accept("case"):
            self.attributes()
            head()
            self.expect("=>")
            with self.part("block"):
                self._statements()
        if braced:
            self.expect("}")

    def _calc(self) -> None:
        self.attributes()
        self._calc_operator()
        self.expect("{")
        while not self.accept("}"):
            self.expression(BEFORE_SEMICOLON)
            self.expect(";")
            self._calc_operator()
            while self.at("{", "calc"):
                self.statement()

    def _calc_operator(self) -> None:
        if self.accept("==", "!=", "<", ">", "<=", ">=", "<==>", "==>", "<==") and self.accept("#"):
            self.brackets("[")
