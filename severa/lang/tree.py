"""The syntax tree. The text that Dafny checks and the Python that runs are both generated from it.

A node marked *written* occurs only in what the parser returns; checking and desugaring replace it. One marked *core*
occurs only after checking, when every expression also has its `type` and no variable shadows another. Two nodes are
equal when they mean the same: places, inferred types and comments are not compared.

A new node must join `AnyExpr`, `AnyStmt` or `AnyDeclaration`, at the end of this file. mypy then points at each walker
that has no meaning for it yet.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from fractions import Fraction
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

from severa.lang.source import NOWHERE, Span
from severa.lang.types import UNTYPED, Type

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in", "!in", "!!")
LEVELS = (("<==>",), ("==>", "<=="), ("&&", "||"), COMPARISONS, ("+", "-"), ("*", "/", "%"))
"""The binary operators by Dafny's precedence, loosest first. The parser and the printer share it."""
LEVEL = {op: level for level, ops in enumerate(LEVELS) for op in ops}

_Class = TypeVar("_Class", bound="Node")
_MEANING: dict[type, Callable[[Any], object]] = {}
"""For each class of node, what gives the fields that are compared."""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def _node(cls: type[_Class]) -> type[_Class]:
    # Nodes share one `__eq__`, `__hash__` and `__repr__`: generating them for each class slows every start.
    cls = dataclass(frozen=True, eq=False, repr=False)(cls)
    _MEANING[cls] = attrgetter("__class__", *(f.name for f in fields(cls) if f.compare))
    return cls


@_node
class Node:
    """Any part of a program. Nodes never change: a pass makes new ones with `dataclasses.replace`."""

    span: Span = field(default=NOWHERE, compare=False, repr=False, kw_only=True)

    def __eq__(self, other: object) -> bool:
        meaning = _MEANING[type(self)]
        return type(self) is type(other) and meaning(self) == meaning(other)

    def __hash__(self) -> int:
        return hash(_MEANING[type(self)](self))

    def __repr__(self) -> str:
        shown = (f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if f.repr)
        return f"{type(self).__name__}({', '.join(shown)})"


@_node
class Expr(Node):
    """An expression. Its `type` is `UNTYPED` until it is checked."""

    type: Type = field(default=UNTYPED, compare=False, repr=False, kw_only=True)


class Stmt(Node):
    """A statement."""


@_node
class Attribute(Node):
    """`{:name args}`. Its arguments are never checked, so no walk enters them."""

    name: str
    args: tuple[Expr, ...] = ()


@_node
class Attributed(Node):
    """A node that can carry attributes."""

    attributes: tuple[Attribute, ...] = field(default=(), kw_only=True)

    def has(self, name: str) -> bool:
        """Whether it carries an attribute of this name."""
        return any(attribute.name == name for attribute in self.attributes)

    def setting(self, name: str, position: int = 0) -> str | None:
        """One literal argument of an attribute, as text."""
        for attribute in self.attributes:
            if attribute.name == name and position < len(attribute.args):
                arg = attribute.args[position]
                return str(arg.value) if isinstance(arg, Literal) else None
        return None


@_node
class Binder(Attributed):
    """A variable, parameter, result or field. Its type is `UNTYPED` where none was written."""

    name: str
    type: Type = UNTYPED
    ghost: bool = False
    default: Expr | None = None


@_node
class Literal(Expr):
    """A literal value. `kind` is bool, int, real, char or string."""

    kind: str
    value: bool | int | Fraction | str


@_node
class Name(Expr):
    """As written, any identifier; in the core, a variable."""

    name: str


@_node
class Unary(Expr):
    """A prefix operation. `op` is `!`, `-`, `|` (size) or `multiset` (conversion)."""

    op: str
    operand: Expr


@_node
class Binary(Expr):
    """`left op right`, for any operator of `LEVELS`. The core has no `<==`."""

    op: str
    left: Expr
    right: Expr


@_node
class Chain(Expr):
    """Written: a chain of comparisons, such as `a <= b < c`."""

    ops: tuple[str, ...]
    operands: tuple[Expr, ...]


@_node
class Conditional(Expr):
    """`if condition then ... else ...`, as an expression."""

    condition: Expr
    then: Expr
    otherwise: Expr


@_node
class Shape(Node):
    """A constructor pattern, or a tuple pattern if `name` is `TUPLE`. Once checked, `type` is what it takes apart."""

    name: str
    parts: tuple[Pattern, ...]
    type: Type = field(default=UNTYPED, compare=False)


Pattern = Binder | Shape | Literal


@_node
class Let(Expr):
    """`var a, b := x, y; body`. In the core it binds one plain variable."""

    patterns: tuple[Pattern, ...]
    values: tuple[Expr, ...]
    body: Expr
    ghost: bool = False


@_node
class LetSuchThat(Expr):
    """`var x :| condition; body`, which only ghost code may hold."""

    binders: tuple[Binder, ...]
    condition: Expr
    body: Expr


@_node
class Case(Node):
    """Written: one `case` of a `match`. Several `patterns` are alternatives."""

    patterns: tuple[Pattern, ...]
    body: Expr | Block


@_node
class Match(Expr):
    """Written: the `match` expression, which becomes conditionals."""

    subject: Expr
    cases: tuple[Case, ...]


@_node
class Comprehension(Expr):
    """A quantifier or a comprehension: `kind binders | range :: body`.

    `kind` is forall, exists, set or map. In the core a quantifier has no `range`, and a map has no `key`.
    """

    kind: str
    binders: tuple[Binder, ...]
    range: Expr | None
    body: Expr
    key: Expr | None = None
    attributes: tuple[Attribute, ...] = ()


@_node
class Lambda(Expr):
    """`(binders) requires condition => body`."""

    binders: tuple[Binder, ...]
    requires: Expr | None
    body: Expr


@_node
class Apply(Expr):
    """As written, any `f(...)`, with `labels` naming the arguments (or ""); in the core, a function value's call."""

    target: Expr
    args: tuple[Expr, ...]
    type_args: tuple[Type, ...] = ()
    labels: tuple[str, ...] = ()


@_node
class FunctionCall(Expr):
    """Core: a call of a declared function, or the value of a `const`. `instance` is its inferred type arguments."""

    name: str
    args: tuple[Expr, ...]
    type_args: tuple[Type, ...] = ()
    instance: tuple[Type, ...] = field(default=(), compare=False)
    constant: bool = False


@_node
class FunctionValue(Expr):
    """Core: a declared function that is passed, not called."""

    name: str


@_node
class Construct(Expr):
    """Core: a datatype value. `qualifier` is the datatype's name if the constructor's own is ambiguous."""

    name: str
    args: tuple[Expr, ...]
    qualifier: str = ""


@_node
class Field(Expr):
    """A field, a test such as `Some?`, a tuple's `0`, or `Keys`, `Values`, `Items`, `Floor`, `requires`."""

    target: Expr
    name: str


@_node
class Index(Expr):
    """`target[index]`, of a sequence, a map or a multiset."""

    target: Expr
    index: Expr


@_node
class Slice(Expr):
    """`target[low..high]`, where either end may be left out."""

    target: Expr
    low: Expr | None
    high: Expr | None


@_node
class Update(Expr):
    """`target[index := value]`."""

    target: Expr
    index: Expr
    value: Expr


@_node
class FieldUpdate(Expr):
    """Written: `target.(name := value)`, which becomes a constructor's call."""

    target: Expr
    names: tuple[str, ...]
    values: tuple[Expr, ...]


@_node
class Convert(Expr):
    """`operand as to`."""

    operand: Expr
    to: Type


@_node
class Display(Expr):
    """A collection or a tuple with its items written out.

    `kind` is seq, set, multiset, map or `TUPLE`. A map's items are key, value, key, value...
    """

    kind: str
    items: tuple[Expr, ...]


@_node
class Tabulate(Expr):
    """`seq(size, function)`."""

    size: Expr
    function: Expr


@_node
class Hinted(Expr):
    """An assertion or a lemma call, then the value."""

    hint: Stmt
    body: Expr


@_node
class Clause(Attributed):
    """One `requires`, `ensures` or `invariant`."""

    condition: Expr


@_node
class Block(Stmt):
    """Statements in braces. `break label` leaves one that has a label."""

    statements: tuple[Stmt, ...]
    label: str = ""


@_node
class Declare(Stmt):
    """The `var` statement. In the core its patterns are plain variables."""

    patterns: tuple[Pattern, ...]
    values: tuple[Expr, ...] = ()
    ghost: bool = False


@_node
class Assign(Stmt):
    """`targets := values;`. All the values are evaluated before any is assigned."""

    targets: tuple[Name, ...]
    values: tuple[Expr, ...]


@_node
class Choose(Stmt):
    """`var x :| condition;`, or without `declares`, the same for variables that exist."""

    binders: tuple[Binder, ...]
    condition: Expr
    declares: bool


@_node
class Perform(Stmt):
    """Written: a call with no results."""

    call: Expr


@_node
class Invoke(Stmt):
    """Core: a call of a method or a lemma."""

    targets: tuple[Name, ...]
    name: str
    args: tuple[Expr, ...]
    type_args: tuple[Type, ...] = ()
    instance: tuple[Type, ...] = field(default=(), compare=False)


@_node
class If(Stmt):
    """The `if` statement. `else if` is an `otherwise` block that holds one `If`."""

    condition: Expr
    then: Block
    otherwise: Block | None = None


@_node
class Switch(Stmt):
    """Written: the `match` statement."""

    subject: Expr
    cases: tuple[Case, ...]


@_node
class While(Stmt):
    """The `while` loop. In the core every loop has a label of its own."""

    condition: Expr
    invariants: tuple[Clause, ...]
    decreases: tuple[Expr, ...]
    body: Block
    label: str = ""


@_node
class For(Stmt):
    """`for binder := start to stop`, or with `downward`, `downto`."""

    binder: Binder
    start: Expr
    stop: Expr
    downward: bool
    invariants: tuple[Clause, ...]
    body: Block
    label: str = ""


@_node
class Jump(Stmt):
    """`break` or `continue`. In the core it names the label of its loop or block."""

    kind: str
    label: str = ""


@_node
class Return(Stmt):
    """The `return` statement. In the core it has no values: they are assigned first."""

    values: tuple[Expr, ...] = ()


@_node
class Assert(Stmt):
    """`assert condition by { proof }`. `reason` explains an assertion that severa added, should it fail."""

    condition: Expr
    proof: Block | None = None
    reason: str = field(default="", compare=False)


@_node
class Calc(Stmt):
    """Written: a `calc`, which becomes assertions. One operator and one hint stand between each two lines."""

    lines: tuple[Expr, ...]
    ops: tuple[str, ...]
    hints: tuple[Block, ...]


@_node
class Forall(Stmt):
    """The `forall` statement, which proves its `ensures` for all values of its variables."""

    binders: tuple[Binder, ...]
    range: Expr | None
    ensures: tuple[Clause, ...]
    body: Block
    attributes: tuple[Attribute, ...] = ()


@_node
class TypeParameter(Node):
    """A type parameter, with traits such as `==` and a variance such as `+`."""

    name: str
    traits: tuple[str, ...] = ()
    variance: str = ""


@_node
class Declaration(Attributed):
    """Anything at the top level of a file. Its span is that of its name."""

    name: str
    type_params: tuple[TypeParameter, ...] = field(default=(), kw_only=True)
    doc: str = field(default="", compare=False, kw_only=True)


@_node
class Include(Declaration):
    """Written: an `include`, whose `name` is the path."""


@_node
class Constructor(Attributed):
    """One constructor of a datatype. A field with no name is given one in the core."""

    name: str
    fields: tuple[Binder, ...]
    doc: str = field(default="", compare=False, kw_only=True)


@_node
class Datatype(Declaration):
    """An inductive datatype."""

    constructors: tuple[Constructor, ...]


@_node
class Synonym(Declaration):
    """Written: `type name = meaning`. Each use is replaced by what it stands for."""

    meaning: Type


@_node
class Routine(Declaration):
    """What functions and methods share. A ghost method is a lemma."""

    params: tuple[Binder, ...]
    results: tuple[Binder, ...]
    requires: tuple[Clause, ...] = ()
    ensures: tuple[Clause, ...] = ()
    decreases: tuple[Expr, ...] = ()
    ghost: bool = False


@_node
class Function(Routine):
    """A function, a predicate or a const, as `kind` says. Its one result may have no name."""

    body: Expr | None = None
    kind: str = "function"


@_node
class Method(Routine):
    """A method or, if it is ghost, a lemma."""

    body: Block | None = None


# The base classes are open, so mypy cannot tell that a `match` covers them. These unions are closed, and a test keeps
# them complete.
AnyExpr = (
    Literal
    | Name
    | Unary
    | Binary
    | Chain
    | Conditional
    | Let
    | LetSuchThat
    | Match
    | Comprehension
    | Lambda
    | Apply
    | FunctionCall
    | FunctionValue
    | Construct
    | Field
    | Index
    | Slice
    | Update
    | FieldUpdate
    | Convert
    | Display
    | Tabulate
    | Hinted
)
AnyStmt = (
    Block
    | Declare
    | Assign
    | Choose
    | Perform
    | Invoke
    | If
    | Switch
    | While
    | For
    | Jump
    | Return
    | Assert
    | Calc
    | Forall
)
AnyDeclaration = Include | Datatype | Synonym | Function | Method


@overload
def concrete(node: Expr) -> AnyExpr: ...
@overload
def concrete(node: Stmt) -> AnyStmt: ...
@overload
def concrete(node: Routine) -> Function | Method: ...
@overload
def concrete(node: Declaration) -> AnyDeclaration: ...
def concrete(node: Node) -> Node:
    """The same node, typed as the union of its possible classes, so that a `match` on it can end in `assert_never`."""
    return node
