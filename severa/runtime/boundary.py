"""The typed check on all that callers, models and externs hand in, and the way back out.

Nothing that comes in is kept: every value is rebuilt from Python's own types, so an object with methods of its own
cannot pass a contract as one thing and then act as another.
"""

from __future__ import annotations

import builtins
import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from severa.lang.program import Program
from severa.lang.types import STRING, TUPLE, Type
from severa.runtime import public, values
from severa.runtime.history import History
from severa.runtime.public import Data, Form
from severa.runtime.values import RecursiveValue

# The limits on one value from outside, so that no reply of a model can exhaust the stack, the memory or the clock.
MAX_DEPTH = 1_000
MAX_PARTS = 5_000_000
MAX_DIGITS = 20_000
_MAX_BITS = math.ceil(MAX_DIGITS * math.log2(10))
_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,9})?|[+-]?\d+/0*[1-9]\d*", re.ASCII)
# How much of a wrong value a message shows.
_LONGEST_PATH = 100
_LONGEST_QUOTE = 40
_LONGEST_NUMBER_BITS = 128
# The scalars other than `char`, each with what a message says was expected.
_WANTED = {"bool": "true or false", "int": "an integer", "nat": "an integer of at least 0", "real": "a number"}


class Mismatch(ValueError):
    """A value is not of the type that was asked for. `path` leads to the part that is wrong, as in `[2].cents`."""

    def __init__(self, cause: str, path: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.path = path

    def __str__(self) -> str:
        path = self.path.removeprefix(".")
        if not path:
            return self.cause
        if len(path) >= _LONGEST_PATH:
            path = "..." + path[-_LONGEST_PATH:]
        return f"`{path}`: {self.cause}"


def exact_number(text: str) -> Fraction:
    """The value of a decimal numeral, or of a ratio such as `1/3`. Raises `Mismatch`.

    >>> exact_number("0.1"), exact_number("2/6")
    (Fraction(1, 10), Fraction(1, 3))
    """
    if not _NUMERAL.fullmatch(text):
        raise _expected("a number", text)
    parts = [Decimal(part) for part in text.split("/")]
    # Checked first: working out 1e999999999 would take hours.
    for part in parts:
        if abs(part.adjusted()) > MAX_DIGITS or len(part.as_tuple().digits) > MAX_DIGITS:
            raise Mismatch(f"a number has over {MAX_DIGITS:,} digits")
    if len(parts) == 1:
        return Fraction(parts[0])
    numerator, denominator = parts
    return Fraction(numerator) / Fraction(denominator)


@dataclass(frozen=True)
class ConstructorInfo:
    """One constructor of a datatype, with its type's arguments put in."""

    name: str
    fields: dict[str, Type]
    form: Form
    """How it is written in JSON."""
    nests: bool
    """Whether values of its type can be nested to any depth."""

    def build(self, parts: list[Any]) -> tuple[Any, ...]:
        """The value with these fields, as compiled code holds it."""
        return RecursiveValue((self.name, *parts)) if self.nests else (self.name, *parts)


class DatatypeTable:
    """What the runtime needs to know of a program's datatypes, worked out once for each."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._variants: dict[Type, dict[str, ConstructorInfo]] = {}

    def variants(self, type: Type) -> dict[str, ConstructorInfo]:
        """A datatype's constructors by name; none for any other type."""
        if type not in self._variants:
            self._variants[type] = self._describe(type)
        return self._variants[type]

    def _describe(self, type: Type) -> dict[str, ConstructorInfo]:
        constructors = self.program.constructors(type)
        # This must not depend on the type's arguments, which generic code does not know.
        nests = bool(constructors) and self.program.is_recursive(Type(type.name))
        nullable = self.is_nullable(type)
        found = {}
        for position, (name, constructor) in enumerate(constructors.items()):
            form = Form(
                kind=constructor.setting("json") or name,
                fields=tuple(field.setting("json") or field.name for field in constructor.fields),
                position=position,
                tagged=len(constructors) > 1,
                nullable=nullable,
            )
            field_types = {field.name: field.type for field in constructor.fields}
            found[name] = ConstructorInfo(name, field_types, form, nests)
        return found

    def is_nullable(self, type: Type) -> bool:
        """Whether the type is written in JSON as null or its value: an option, unless its value is an option too."""
        if not self._is_option(type):
            return False
        [value] = self.program.constructors(type)["Some"].fields
        return not self._is_option(value.type)

    def _is_option(self, type: Type) -> bool:
        """Whether its constructors are `None` and `Some(value)`, whatever the type is called."""
        arities = {name: len(constructor.fields) for name, constructor in self.program.constructors(type).items()}
        return arities == {"None": 0, "Some": 1}


class Boundary(DatatypeTable):
    """Converts between public values (or their JSON form) and those of compiled code.

    With `approximate`, compiled code holds reals as floats.
    """

    def __init__(self, program: Program, *, approximate: bool = False) -> None:
        super().__init__(program)
        self.approximate = approximate

    def decode(self, value: object, type: Type, name: str = "") -> Any:
        """Rebuild a value from outside as one of `type`. Raises `Mismatch`, whose path starts with `name`."""
        if builtins.type(value) is History:
            if value.boundary is self and value.type == type:
                return value.value()  # Its elements were checked as they were added.
            value = list(value)
        try:
            return _Decoder(self).part(value, type, name, 0)
        except Mismatch:
            raise
        except Exception as error:  # from the methods of a foreign object
            raise Mismatch(f"it could not be read ({error.__class__.__name__})", name) from None

    def encode(self, value: Any, type: Type, depth: int = 0) -> Any:
        """A fresh public copy of a value. Raises `Undefined` at a negative `nat`, and `Undecided` past the limits."""
        kind = type.name
        if kind == "nat" and value < 0:
            raise values.Undefined("a `nat` is negative")
        if kind in _WANTED:
            return value
        # Whatever `decode` lets in must be able to leave, so both count the first level as 0.
        if depth > MAX_DEPTH or (kind == "multiset" and values.bag_size(value) > MAX_PARTS):
            raise values.Undecided(f"a value is nested over {MAX_DEPTH:,} deep, or has over {MAX_PARTS:,} parts")
        if _is_text(type):
            return chr(value) if kind == "char" else (values.materialize(value) or "")

        args = type.args
        depth += 1
        if kind in ("seq", "set"):
            members = [self.encode(member, args[0], depth) for member in values.members(value)]
            return public.Seq(members) if kind == "seq" else frozenset(members)
        if kind == "multiset":
            return public.Multiset({self.encode(member, args[0], depth): n for member, n in value.items()})
        if kind == "map":
            key_type, item_type = args
            pairs = {
                self.encode(key, key_type, depth): self.encode(item, item_type, depth) for key, item in value.items()
            }
            return public.Map(pairs) if key_type == STRING else public.PairMap(pairs)
        if kind == TUPLE:
            return tuple([self.encode(part, arg, depth) for part, arg in zip(value, args, strict=True)])

        variants = self.variants(type)
        if not variants:
            raise values.Undecided(f"a value of type `{type}` cannot leave the program")
        # A datatype value is its constructor's name, and then its fields.
        variant = variants[value[0]]
        fields = {}
        for (name, field_type), part in zip(variant.fields.items(), value[1:], strict=True):
            fields[name] = self.encode(part, field_type, depth)
        return Data(variant.name, fields, variant.form)


class _Decoder:
    """One call of `decode`. `room` is how many more parts the value may have."""

    def __init__(self, boundary: Boundary) -> None:
        self.boundary = boundary
        self.room = MAX_PARTS

    def part(self, value: Any, type: Type, step: str, depth: int) -> Any:
        """Decode one part. `step` leads to it from the part above, and goes in front of the path of any mismatch."""
        self.room -= 1
        if depth > MAX_DEPTH or self.room < 0:
            raise Mismatch(f"it is nested over {MAX_DEPTH:,} deep, or has over {MAX_PARTS:,} parts")
        if value.__class__.__module__ == "numpy":  # told by name, so that numpy need not be imported
            value = value.tolist()
        try:
            if type.name in _WANTED:
                return self._scalar(value, type.name)
            if _is_text(type):
                return _text(value, type)
            if variants := self.boundary.variants(type):
                return self._datatype(value, type, variants, depth + 1)
            return self._collection(value, type, depth + 1)
        except Mismatch as error:
            error.path = step + error.path
            raise

    def _scalar(self, value: Any, kind: str) -> Any:
        # To Python, True is an integer. It is not one here, and 1 is not true.
        is_bool = value is True or value is False
        if is_bool != (kind == "bool"):
            raise _expected(_WANTED[kind], value)
        approximate = kind == "real" and self.boundary.approximate
        if is_bool or (approximate and type(value) is float):
            return value

        number = _exact(value, kind)
        if max(number.numerator.bit_length(), number.denominator.bit_length()) > _MAX_BITS:
            raise Mismatch(f"a number has over {MAX_DIGITS:,} digits")
        if kind == "real":
            return public.nearest_float(Fraction(number)) if approximate else Fraction(number)
        if number.denominator != 1 or (kind == "nat" and number < 0):
            raise _expected(_WANTED[kind], value)
        return number.numerator

    def _collection(self, value: Any, type: Type, depth: int) -> Any:
        """Decode a sequence, a set, a multiset, a map or a tuple."""
        kind = type.name
        if kind == "map":
            return self._map(value, type, depth)
        if kind not in ("seq", "set", "multiset", TUPLE):
            raise Mismatch(f"a value of type `{type}` cannot come from outside the program")
        # A Python set has no order, so it can stand only for a collection that has none.
        accepted = (list, tuple, set, frozenset) if kind in ("set", "multiset") else (list, tuple)
        if kind == "multiset" and isinstance(value, Counter):
            value = value.elements()
        elif not isinstance(value, accepted):
            raise _expected("an array", value)

        if kind == TUPLE:
            items = list(value)
            if len(items) != len(type.args):
                raise Mismatch(f"expected an array of {len(type.args)} items, found {len(items)}")
            return tuple([self.part(items[i], arg, f"[{i}]", depth) for i, arg in enumerate(type.args)])
        [element] = type.args
        parts = [self.part(item, element, f"[{i}]", depth) for i, item in enumerate(value)]
        if kind == "multiset":
            return values.bag(parts)
        return tuple(parts) if kind == "seq" else frozenset(parts)

    def _map(self, value: Any, type: Type, depth: int) -> values.FrozenMap:
        """Decode a map, from a mapping or from an array of pairs."""
        key_type, item_type = type.args
        if not isinstance(value, Mapping | list | tuple):
            raise _expected("an object" if key_type == STRING else "an array of pairs", value)
        pairs = value.items() if isinstance(value, Mapping) else value
        found = values.FrozenMap()
        for i, pair in enumerate(pairs):
            if not (isinstance(pair, list | tuple) and len(pair) == 2):
                raise _expected("a pair of a key and a value", pair, f"[{i}]")
            step = f"[{_describe(pair[0])}]"
            key = self.part(pair[0], key_type, step, depth)
            item = self.part(pair[1], item_type, step, depth)
            # Keys that differ outside, such as "0.5" and "1/2", may be equal once they are decoded.
            if found.setdefault(key, item) != item:
                raise Mismatch("this key has two values", step)
        return found

    def _datatype(self, value: Any, type: Type, variants: dict[str, ConstructorInfo], depth: int) -> tuple[Any, ...]:
        """Decode a datatype's value: from a `Data`, from an option's null or bare value, or from its JSON form."""
        # A `Data` names its constructor and fields as the program does, and JSON as `{:json}` says.
        is_data = isinstance(value, Data) and value.constructor in variants
        if is_data:
            variant = variants[value.constructor]
            given = value.fields
        elif "Some" in variants and variants["Some"].form.nullable:
            if value is None:
                return variants["None"].build([])
            [inner] = variants["Some"].fields.values()
            return variants["Some"].build([self.part(value, inner, "", depth)])
        else:
            variant = _constructor(value, type, variants)
            given = value if isinstance(value, Mapping) else {}

        parts = []
        for (name, field_type), json_name in zip(variant.fields.items(), variant.form.fields, strict=True):
            key = name if is_data else json_name
            if key not in given and not self.boundary.is_nullable(field_type):
                raise Mismatch(f"`{variant.form.kind}` needs the field `{key}`")
            parts.append(self.part(given.get(key), field_type, f".{key}", depth))
        return variant.build(parts)


def _constructor(value: Any, type: Type, variants: dict[str, ConstructorInfo]) -> ConstructorInfo:
    """The constructor that a JSON value names: by a bare string, by its `kind`, or by being the only one."""
    kinds = {variant.form.kind: variant for variant in variants.values()}
    if isinstance(value, Mapping) and len(kinds) == 1:
        return next(iter(kinds.values()))
    kind = value.get("kind") if isinstance(value, Mapping) else value
    if isinstance(kind, str) and kind in kinds:
        return kinds[kind]
    if len(kinds) == 1:
        raise _expected(f"an object for `{type}`", value)
    names = ", ".join(f"`{name}`" for name in kinds)
    raise _expected(f"one of {names}", kind, ".kind" if isinstance(value, Mapping) else "")


def _is_text(type: Type) -> bool:
    """Whether it is a string or a character. Outside, both are a str."""
    element = type.args[0] if type.name == "seq" else type
    return element.name == "char"


def _text(value: Any, type: Type) -> Any:
    """Decode a string or a character."""
    if not isinstance(value, str):
        raise _expected("a string", value)
    try:
        text = str.encode(value).decode()  # a plain str, even from a subclass
    except UnicodeEncodeError:
        raise Mismatch("the text holds half of a surrogate pair, which is not a character") from None
    if type.name == "char" and len(text) != 1:
        raise _expected("one character", text)
    if len(text) > values.MAX_LENGTH:
        raise Mismatch(f"the text has over {values.MAX_LENGTH:,} characters")
    if type.name == "char":
        return values.Char(ord(text))
    return text or ()  # Every empty sequence is `()`: see `values`.


def _exact(value: Any, kind: str) -> int | Fraction:
    """A number's exact value. It is read by the methods of Python's own types, which a subclass cannot override."""
    if isinstance(value, int):
        return int.__index__(value)
    if isinstance(value, Fraction):
        return Fraction(int.__index__(value.numerator), int.__index__(value.denominator))
    if isinstance(value, float) and math.isfinite(value):
        return exact_number(float.__repr__(value))  # 0.1 is a tenth, as its writer meant.
    if isinstance(value, Decimal) or (isinstance(value, str) and kind == "real"):
        return exact_number(str.strip(str(value)))
    raise _expected(_WANTED[kind], value)


def _expected(wanted: str, found: object, path: str = "") -> Mismatch:
    return Mismatch(f"expected {wanted}, found {_describe(found)}", path)


def _describe(value: Any) -> str:
    """A few words for a value in a message. No method of a foreign object is called for them."""
    if type(value) is str:
        quoted = public.dumps(value[:_LONGEST_QUOTE].encode(errors="replace").decode())
        return f"{quoted}..." if len(value) > _LONGEST_QUOTE else quoted
    if type(value) in (int, Fraction):
        short = max(value.numerator.bit_length(), value.denominator.bit_length()) < _LONGEST_NUMBER_BITS
        return public.dumps(public.to_json(value)) if short else "a long number"
    if value is None or type(value) in (bool, float):
        return public.dumps(value)
    if type(value) is Data:
        return f"`{value.constructor}`"
    if isinstance(value, Mapping | list | tuple):
        return "an object" if isinstance(value, Mapping) else "an array"
    return f"a Python {type(value).__name__}"
