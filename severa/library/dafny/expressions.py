"""The parser's layer for expressions.

Precedence does not matter here, but where each expression ends does, and that follows Dafny's grammar. Each method
reads one construct at the cursor, and raises `UnreadableDafnyError` if it is not there.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from severa.library.dafny.outline import CLOSER, TypeReader

_BINARY = ("<==>", "==>", "<==", "&&", "||", "<=", ">=", "<-", "in", "!in", "+", "-", "*", "/", "%")
# The statements that may stand inside an expression, before its value.
_PROOF_STEPS = ("assert", "assume", "expect", "reveal", "calc")
# For each opening bracket, what may stand between the items inside it.
_SEPARATORS = {"(": (",", ":="), "[": (",", ":=", "..", ":"), "{": (",",)}


class Continuations(NamedTuple):
    """What may continue an expression in this place. Elsewhere, the same token ends it.

    Dafny's own grammar passes these three flags down, as `allowLemma`, `allowLambda` and `allowBitwiseOps`.
    """

    lemma: bool = True
    """Whether `Lemma(); e` is one expression. It is not where a `;` ends the statement."""
    lambdas: bool = True
    """Whether `x => e` and `x requires P => e` are. They are not where `=>` or a clause may come next."""
    bitwise: bool = True
    """Whether `a | b` is. It is not between the bars of `|s|`."""


ANYTHING = Continuations()
BEFORE_SEMICOLON = Continuations(lemma=False)
BEFORE_ARROW = Continuations(lambdas=False)
BEFORE_BAR = Continuations(bitwise=False)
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
                else:
                    is_call = self._operation(allow)
                    # A call and a `;` are a lemma's call, and the value is still to come.
                    if not (is_call and allow.lemma and self.accept(";")):
                        return

    def attributes(self) -> None:
        """Read any number of attributes, such as `{:trigger f(x)}`."""
        while self.at("{:"):
            with self.part("attribute"):
                self.take()
                self.name("keyword", "scalar")
                if not self.at("}"):
                    self.comma_separated(self.expression)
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
            # A comma that no name follows belongs to a list round the quantifier.
            if not (self.peek(1).kind == "name" and self.accept(",")):
                return

    def condition(self, allow: Continuations = ANYTHING) -> None:
        """Read the guard of an `if` or a `case`, which may bind variables with `:|`."""
        if self.peek().kind == "name" and self.at(":", ",", ":|", "{:", ahead=1):
            self.comma_separated(self.variable)
            self.attributes()
            self.expect(":|")
        self.expression(allow)

    def case_pattern(self) -> None:
        """Read the alternatives of one `case`, as in `A | B(_)`."""
        self.accept("|")
        self.pattern()
        while self.accept("|"):
            self.pattern()

    def frame(self, allow: Continuations) -> None:
        """Read an item of a `reads` or `modifies` clause: an expression, with or without a field, or `*`."""
        if self.accept("*"):
            return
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
                # `ghost` may mark a tuple's item. In `ghost var`, it begins the expression.
                if not self.at("var", ahead=1):
                    self.accept("ghost")
                self.frame(ANYTHING)
                if opener == "(" and self.at("decreases", "nonincreases") and self.at("to", ahead=1):
                    self.take(2)  # as in `(a decreases to b)`
                elif not self.accept(*_SEPARATORS[opener]):
                    break
            self.expect(CLOSER[opener])

    def _let(self) -> None:
        """Read `var x := e;`, or the same with `:|` or `:-`, up to the expression that follows it."""
        with self.part("let"):
            if not self.at(":-"):
                self.accept("ghost")
                self.expect("var")
                self.comma_separated(self.pattern)
                self.attributes()
            self.expect(":=", ":|", ":-")
            self.comma_separated(lambda: self.expression(BEFORE_SEMICOLON))
            self.expect(";")

    def _operation(self, allow: Continuations) -> bool:
        """Read operands and the operators between them, and return whether it was one call and nothing else."""
        start = self.position
        self.accept("&&", "||")  # One may lead, like a bullet.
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
            self.accept(text)  # a shift
        elif self.accept("!"):
            self.expect("!")
        elif self.accept("==>", "<==>", "<=="):
            self.accept("&&", "||")
        elif allow.bitwise and self.at("|", "&", "^"):
            self.take()
        else:
            return self.accept(*_BINARY)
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
            self.take()
            if self.at(".") and self.at("Floor", ahead=1):
                self.take(2)
        else:
            self._atom()
            return self._suffixes()
        return False

    def _atom(self) -> None:
        """Read what suffixes can follow: a name, a literal other than a number, or something in brackets."""
        if self.peek().kind == "name":
            self._segment()
        elif self.peek().kind == "text" or self.at("true", "false", "null", "this"):
            self.take()
        elif self.accept("|"):
            self.expression(BEFORE_BAR)
            self.expect("|")
        elif self.accept("old", "fresh", "unchanged", "allocated"):
            if self.accept("@"):  # a label, as in `old@Start(x)`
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
            if not self.accept("."):
                self.brackets(self.peek().text)
            elif self.at("("):  # an update, as in `d.(field := v)`
                self.brackets("(")
            elif not self.accept("requires", "reads"):
                self._segment()
        return is_call

    def _segment(self) -> None:
        """Read one name of a dotted path, with all that may come before its arguments: `F<T>`, `P#[k]`, `F@Label`."""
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
        """Whether a lambda starts here. This looks past its parameters, `x` or `(x, y)`, and takes nothing."""
        ahead = 1
        if self.at("("):
            while self.peek(ahead).kind == "name":
                if self.at(":", ahead=ahead + 1):
                    return True  # Only a parameter has a type.
                ahead += 2 if self.at(",", ahead=ahead + 1) else 1
            if not self.at(")", ahead=ahead):
                return False
            ahead += 1
        elif self.peek().kind != "name":
            return False
        return self.at("=>", "reads", "requires", ahead=ahead)

    def _lambda(self, allow: Continuations) -> None:
        """Read a lambda: its parameters, any `reads` and `requires` clauses, and its body."""
        with self.part("lambda"):
            if not self.accept("("):
                self.name()
            elif not self.accept(")"):
                self.comma_separated(self.variable)
                self.expect(")")
            while not self.accept("=>"):
                if self.accept("reads"):
                    self.comma_separated(lambda: self.frame(BEFORE_ARROW))
                else:
                    self.expect("requires")
                    self.expression(BEFORE_ARROW)
            self.expression(allow._replace(lambdas=True))

    def _match(self, allow: Continuations) -> None:
        """Read a `match` expression after its keyword. With no braces, it takes every `case` that follows."""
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
        """Read `set x | P :: e` or `map x | P :: k := v`, or an infinite one."""
        is_map = self.at("map", "imap")
        self.take()
        self.domain(allow)
        if self.accept("::"):
            self.expression(allow)
            if is_map and self.accept(":="):
                self.expression(allow)
