"""The parser's top layer: statements, clauses and declarations.

The kind that each part is given here is what `annotations` goes by, to tell what may be inserted and where.
"""

from collections.abc import Callable
from itertools import pairwise

from severa.library.dafny.expressions import (
    ANYTHING,
    BEFORE_ARROW,
    BEFORE_SEMICOLON,
    IN_SIGNATURE,
    Continuations,
    ExpressionReader,
)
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
    """Reads a whole program, once."""

    def __init__(self, tokens: list[DafnyToken]) -> None:
        super().__init__(tokens)
        self.jump_targets = {label.text for jump, label in pairwise(tokens) if jump.text in ("break", "continue")}
        """The tokens that follow a `break` or a `continue`. Every label that is jumped to is among them."""

    def program(self) -> OutlinePart:
        """Read the routines. Only they can hold annotations, so all between them stays bare tokens."""
        depth = 0  # how many modules, classes and the like are open
        while self.peek().kind != "end" or depth:
            if self.at(*_FUNCTIONS, *_METHODS):
                self._routine()
            elif self.at("{:", "(", "["):
                self.verbatim_brackets()
            else:
                if self.at("{"):
                    depth += 1
                elif self.at("}"):
                    depth -= 1
                if depth < 0:
                    raise self.expected("a declaration")
                self.take()
        return self.open[0]

    def _routine(self) -> None:
        """Read a function, a lemma or a method. Constructors and iterators count as methods."""
        is_function = self.at(*_FUNCTIONS)
        if is_function:
            kind = "function"
        elif self.at("lemma", "colemma"):
            kind = "lemma"
        else:
            kind = "method"
        with self.part(kind):
            self.take()
            if is_function:
                self.accept("method")  # as Dafny 2 and 3 wrote it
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
        # What follows is taken as bare tokens, so it must not be something that Dafny reads as more of this routine.
        if self.peek().kind != "end" and not self.at("}", *_DECLARATION_STARTS):
            raise self.expected("a declaration")

    def _signature(self) -> None:
        """Read a routine's name, type parameters, parameters and results. Nothing can be inserted in them."""
        if self.peek().kind in ("name", "number"):
            with self.part("name"):
                self.take()
        if self.accept("..."):  # A refinement inherits its signature.
            return
        angles = 0  # how deep in type parameters
        while angles or self.at("<"):
            if self.at("<"):
                angles += 1
            elif self.at(">"):
                angles -= 1
            self.take()
        if self.at("["):  # the `[nat]` of a least or greatest predicate
            self.verbatim_brackets()
        self.verbatim_brackets()
        if self.accept("returns", "yields"):
            self.verbatim_brackets()
        elif self.accept(":"):
            if self.at("(") and self.at(":", ahead=2):  # a named result, and not a tuple type
                self.verbatim_brackets()
            else:
                self.type()

    def _clauses(self, allow: Continuations, *keywords: str) -> None:
        """Read any clauses that start with these keywords. Each is a part, whose kind is its keyword."""
        while self.at(*keywords):
            with self.part(self.peek().text) as clause:
                self.take(2 if self.at("yield") else 1)  # An iterator has `yield requires` and `yield ensures`.
                self.attributes()
                if self.at("to") and clause.kind == "decreases":  # Dafny may join this to the clause before
                    raise self.expected("a measure")
                if clause.kind in ("decreases", "modifies", "reads"):
                    self.comma_separated(lambda: self.frame(allow))
                else:
                    if clause.kind == "requires":
                        self._label()
                    self.expression(allow)
                self.accept(";")

    def _label(self) -> None:
        """Read the `Name:` of a named precondition or assertion, if there is one."""
        if self.peek().kind in ("name", "number") and self.at(":", ahead=1):
            self.take(2)

    def _block(self) -> None:
        with self.part("block"):
            self.expect("{")
            self._statements()
            self.expect("}")

    def _statements(self) -> None:
        """Read statements up to the end of a block or of a `case`."""
        while not self.at("}", "case"):
            self.statement()

    def statement(self) -> None:
        """Read one statement. Its part's kind is its keyword, unless the statement turns out to need another."""
        if self.at("{"):
            return self._block()
        first = self.peek()
        with self.part(first.text if first.kind == "keyword" else "statement") as part:
            if self.at("label", "@"):
                self._prefixed_statement()
            elif self.at("if"):
                self._if()
            elif self.accept("match"):
                self.attributes()
                self.expression()
                self._cases(self.case_pattern)
            elif self.at("while", "for"):
                # Dafny believes the clauses of a loop or a `forall` with no body, so those get kinds of their own.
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
                self._simple_statement(part)
                if self.accept("by") or (part.kind == "modify" and self.at("{")):
                    self._block()
                else:
                    self.expect(";")

    def _prefixed_statement(self) -> None:
        """Read an `@` attribute or a label.

        An attribute, or a label that is jumped to, holds its statement, so that nothing can come between them.
        """
        if self.accept("@"):
            self.name()
            if self.at("("):
                self.verbatim_brackets()
            self.statement()
        else:
            self.expect("label")
            is_target = self.peek().text in self.jump_targets
            self.name("number")
            self.expect(":")
            if is_target:
                self.statement()

    def _simple_statement(self, part: OutlinePart) -> None:
        """Read a statement up to its `;` or `by`."""
        if self.accept("assert", "assume"):
            self.attributes()
            self._label()
            self.expression(BEFORE_SEMICOLON)
        elif self.at("hide") and (self.peek(1).kind == "name" or self.at("*", ahead=1)):
            self.take()
            self.comma_separated(self._right_hand_side)
        elif self.accept("expect", "print", "reveal", "modify", "return", "yield", "new"):
            self.attributes()
            if not self.at(";"):
                self.comma_separated(self._right_hand_side)
        elif self.at("break", "continue"):
            while self.accept("break", "continue"):  # `break break;` leaves two loops.
                pass
            if not self.at(";"):
                self.name("number")
        elif self.at("ghost", "var"):
            part.kind = "var"
            self.accept("ghost")
            self.expect("var")
            self.comma_separated(self._declared_variable)
            self._assignment()
        else:
            if not self.at(":-"):
                self.comma_separated(self._right_hand_side)
            part.kind = "assignment" if self._assignment() else "call"

    def _declared_variable(self) -> None:
        """Read one variable or pattern on the left of a `var` statement."""
        self.attributes()
        self.pattern()
        self.attributes()

    def _assignment(self) -> bool:
        """Read an assignment's operator and right-hand side, and return whether there was one."""
        if self.accept(":|", ":-"):
            self.accept("assume", "assert", "expect")
            self.attributes()
        elif not self.accept(":="):
            return False
        self.comma_separated(self._right_hand_side)
        return True

    def _right_hand_side(self) -> None:
        """Read an expression, a `*` or an allocation with `new`. The left of an assignment is read the same way."""
        if self.accept("new"):
            if not self.at("["):
                self.type()
            while self.at("[", "("):
                self.brackets(self.peek().text)
        else:
            self.frame(BEFORE_SEMICOLON)
        self.attributes()

    def _if(self) -> None:
        """Read an `if` and its whole chain of `else if`, in a loop, so that a long chain does not count as nesting."""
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
        elif self.at(*_LOOP_CLAUSES) or self._at_cases():  # no condition, but guarded alternatives
            self._clauses(BEFORE_SEMICOLON, *_LOOP_CLAUSES)
            self._cases(self._case_condition)
            return True
        elif not self.accept("*"):
            self.expression()
        self._clauses(BEFORE_SEMICOLON, *_LOOP_CLAUSES)
        return self._optional_body()

    def _forall(self) -> bool:
        """Read a `forall` statement, and return whether it has a body."""
        bracketed = self.accept("(")
        if self.peek().kind == "name":
            self.domain(ANYTHING)
        if bracketed:
            self.expect(")")
        self._clauses(BEFORE_SEMICOLON, "ensures")
        return self._optional_body()

    def _optional_body(self) -> bool:
        """Read a block if there is one, and return whether there was."""
        if not self.at("{"):
            return False
        self._block()
        return True

    def _at_cases(self) -> bool:
        """Whether guarded alternatives start here, as they do after the keyword of `if case a => ... case b => ...`."""
        return self.at("case") or (self.at("{") and self.at("case", ahead=1))

    def _case_condition(self) -> None:
        self.condition(BEFORE_ARROW)

    def _cases(self, head: Callable[[], None]) -> None:
        """Read cases, with or without braces. `head` reads what stands between each `case` and its `=>`."""
        braced = self.accept("{")
        if not braced and not self.at("case"):
            raise self.expected("`case`")
        while self.accept("case"):
            self.attributes()
            head()
            self.expect("=>")
            with self.part("block"):  # It has no braces, but takes annotations as a block does.
                self._statements()
        if braced:
            self.expect("}")

    def _calc(self) -> None:
        """Read a calculation after its keyword: lines, each with an optional operator and hints after it."""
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
        """Read the operator of a calculation or of one step, if there is one."""
        if self.accept("==", "!=", "<", ">", "<=", ">=", "<==>", "==>", "<==") and self.accept("#"):
            self.brackets("[")
