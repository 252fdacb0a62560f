"""The parser's layer for expressions.

Precedence does not matter here, but where each expression ends does, and that follows Dafny's grammar.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from severa.library.dafny.outline import CLOSER, TypeReader

_BINARY = ("<==>", "==>", "<==", "&&", "||", "<=", ">=", "<-", "in", "!in", "+", "-", "*", "/", "%")
_PROOF_STEPS = ("assert", "assume", "expect", "reveal", "calc")
_SEPARATORS = {"(": (",", ":="), "[": (",", ":=", "..", ":"), "{": (",",)}


class Continuations(NamedTuple):
    """What may continue an expression in this place: `Lemma(); e`, `x => e` and `a | b`."""

    lemma: bool = True
    lambdas: bool = True
    bitwise: bool = True


ANYTHING = Continuations()
BEFORE_SEMICOLON = Continuations(lemma=False)
IN_SIGNATURE = Continuations(lemma=False, lambdas=False)


class ExpressionReader(TypeReader, ABC):
    """Reads expressions. They can hold statements, which the next layer reads."""

    @abstractmethod
    def statement(self) -> None:
        """Read one statement."""

    def expression(self, allow: Continuations = ANYTHING) -> None:
        """Read an expression. The steps before its value (`assert P;`, `var x := e;`, `Lemma();`) are its own items."""
        with self.part("expression"):
            while True:
                if self.at(*_PROOF_STEPS):
                    self.statement()
                elif self.at("ghost", "var", ":-"):
                    self._let()
                elif not (self._operation(allow) and allow.lemma and self.accept(";")):
                    return

    def attributes(self) -> None:
        while self.at("{:"):
            with self.part("attribute"):
                self.take()
                self.name("keyword", "scalar")
                if not self.at("}"):
                    self.listed(self.expression)
                self.expect("}")

    def domain(self, allow: Continuations) -> None:
        """Read a quantifier's variables, each with its range."""
        while True:
            self.variable()
            if self.accept("<-"):
                self.expression(allow._replace(bitwise=False))
            self.attributes()
            if self.accept("|"):
                self.expression(allow)
            if not (self.peek(1).kind == "name" and self.accept(",")):
                return

    def condition(self, allow: Continuations = ANYTHING) -> None:
        """Read the guard of an `if` or a `case`, which may bind variables with `:|`."""
        if self.peek().kind == "name" and self.at(":", ",", ":|", "{:", ahead=1):
            self.listed(self.variable)
            self.attributes()
            self.expect(":|")
        self.expression(allow)

    def case_pattern(self) -> None:
        self.accept("|")
        self.pattern()
        while self.accept("|"):
            self.pattern()

    def frame(self, allow: Continuations) -> None:
        """Read an item of a `reads` or `modifies` clause: an expression, with or without a field, or `*`."""
        if not self.accept("*"):
            if not self.at("`"):
                self.expression(allow)
            if self.accept("`"):
                self.name("number")

    def brackets(self, opener: str) -> None:
        """Read arguments, indices or elements. How they are separated cannot change where the brackets close."""
        with self.part("brackets"):
            self.expect(opener)
            if opener == "[":
                self.accept("..")
            while not self.at(CLOSER[opener]):
                if not self.at("var", ahead=1):
                    self.accept("ghost")
                self.frame(ANYTHING)
                if opener == "(" and self.at("decreases", "nonincreases") and self.at("to", ahead=1):
                    self.take(2)
                elif not self.accept(*_SEPARATORS[opener]):
                    break
            self.expect(CLOSER[opener])

    def _let(self) -> None:
        with self.part("let"):
            if not self.at(":-"):
                self.accept("ghost")
                self.expect("var")
                self.listed(self.pattern)
                self.attributes()
            self.expect(":=", ":|", ":-")
            self.listed(lambda: self.expression(BEFORE_SEMICOLON))
            self.expect(";")

    def _operation(self, allow: Continuations) -> bool:
        """Read operands and the operators between them, and return whether it was one call and nothing else."""
        start = self.position
        self.accept("&&", "||")
        while True:
            while self.accept("-", "!"):
                pass
            is_first = self.position == start
            is_call = self._operand(allow) and is_first
            while self.accept("as", "is"):
                self.type(in_expression=True)
                is_call = False
            if not self._operator(allow):
                return is_call

    def _operator(self, allow: Continuations) -> bool:
        """Take a binary operator, and return whether there was one. `<<`, `>>` and `!!` are two tokens each."""
        text = self.peek().text
        if self.accept("==", "!="):
            self._prefix_depth()
        elif self.accept("<", ">"):
            self.accept(text)
        elif self.accept("!"):
            self.expect("!")
        elif self.accept("==>", "<==>", "<=="):
            self.accept("&&", "||")
        else:
            return self.accept(*_BINARY) or (allow.bitwise and self.accept("|", "&", "^"))
        return True

    def _operand(self, allow: Continuations) -> bool:
        """Read an operand, and return whether it ends in a call."""
        if allow.lambdas and self._at_lambda():
            self._lambda(allow)
        elif self.at(*_PROOF_STEPS, "ghost", "var", ":-"):
            self.expression(allow)
        elif self.accept("if"):
            self.condition()
            self.expect("then")
            self.expression()
            self.expect("else")
            self.expression(allow)
        elif self.accept("match"):
            self._match(allow)
        elif self.accept("forall", "exists"):
            self.domain(allow._replace(bitwise=True))
            self.expect("::")
            self.expression(allow._replace(bitwise=True))
        elif self.peek(1).kind == "name" and self.at("set", "iset", "map", "imap"):
            self._comprehension(allow)
        elif self.peek().kind in ("number", "scientific"):
            # No other suffix, as versions of Dafny disagree on where `1.x` and `1e5(x)` split.
            self.take(3 if self.at(".", ahead=1) and self.at("Floor", ahead=2) else 1)
        else:
            self._atom()
            return self._suffixes()
        return False

    def _atom(self) -> None:
        if self.peek().kind == "name":
            self._segment()
        elif self.peek().kind == "text" or self.at("true", "false", "null", "this"):
            self.take()
        elif self.accept("|"):
            self.expression(Continuations(bitwise=False))
            self.expect("|")
        elif self.accept("old", "fresh", "unchanged", "allocated"):
            if self.accept("@"):
                self.name("number")
            self.brackets("(")
        elif self.accept("seq"):
            self.type_arguments()
            self.brackets("(")
        elif self.accept("multiset", "iset"):
            self.brackets("(" if self.at("(") else "{")
        elif self.accept("map", "imap"):
            self.brackets("[")
        elif self.at("(", "[", "{"):
            self.brackets(self.peek().text)
        else:
            raise self.expected("an expression")

    def _suffixes(self) -> bool:
        """Read any fields, calls and indices after an atom, and return whether the last was a call."""
        is_call = False
        while self.at(".", "(", "["):
            is_call = self.at("(")
            if not self.accept(".") or self.at("("):
                self.brackets(self.peek().text)
            elif not self.accept("requires", "reads"):
                self._segment()
        return is_call

    def _segment(self) -> None:
        self.name("number")
        self.type_arguments()
        self._prefix_depth()
        if self.at("@") and self.at("(", ahead=2):
            self.take()
            self.name("number")

    def _prefix_depth(self) -> None:
        """Read the `#[k]` of a prefix predicate or a prefix equality, if there is one."""
        if self.accept("#"):
            self.type_arguments()
            self.brackets("[")

    def _at_lambda(self) -> bool:
        ahead = 1
        if self.at("("):
            while self.peek(ahead).kind == "name":
                if self.at(":", ahead=ahead + 1):
                    return True
                ahead += 2 if self.at(",", ahead=ahead + 1) else 1
            if not self.at(")", ahead=ahead):
                return False
            ahead += 1
        elif self.peek().kind != "name":
            return False
        return self.at("=>", "reads", "requires", ahead=ahead)

    def _lambda(self, allow: Continuations) -> None:
        with self.part("lambda"):
            if not self.accept("("):
                self.name()
            elif not self.accept(")"):
                self.listed(self.variable)
                self.expect(")")
            while not self.accept("=>"):
                if self.accept("reads"):
                    self.listed(lambda: self.frame(Continuations(lambdas=False)))
                else:
                    self.expect("requires")
                    self.expression(Continuations(lambdas=False))
            self.expression(allow._replace(lambdas=True))

    def _match(self, allow: Continuations) -> None:
        self.expression(allow)
        braced = self.accept("{")
        while self.accept("case"):
            self.attributes()
            self.case_pattern()
            self.expect("=>")
            self.expression(ANYTHING if braced else allow)
        if braced:
            self.expect("}")

    def _comprehension(self, allow: Continuations) -> None:
        is_map = self.at("map", "imap")
        self.take()
        self.domain(allow)
        if self.accept("::"):
            self.expression(allow)
            if is_map and self.accept(":="):
                self.expression(allow)
