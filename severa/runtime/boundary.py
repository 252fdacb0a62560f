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


@dataclass(frozen=True)
class ConstructorInfo:
    """One constructor, with its type's arguments put in."""

    name: str
    fields: dict[str, Type]
    form: Form
    nests: bool

    def build(self, parts: list[Any]) -> tuple[Any, ...]:
        return RecursiveValue((self.name, *parts)) if self.nests else (self.name, *parts)


class DatatypeTable:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._variants: dict[Type, dict[str, ConstructorInfo]] = {}

    def variants(self, type: Type) -> dict[str, ConstructorInfo]:
        """A datatype's constructors by name; none for any other type."""
        if type not in self._variants:
            constructors = self.program.constructors(type)
            # This must not depend on the type's arguments, which generic code does not know.
            nests = bool(constructors) and self.program.is_recursive(Type(type.name))
            nullable = self.is_nullable(type)
            found = {}
            for position, c in enumerate(constructors.values()):
                names = tuple(f.setting("json") or f.name for f in c.fields)
                form = Form(c.setting("json") or c.name, names, position, len(constructors) > 1, nullable)
                found[c.name] = ConstructorInfo(c.name, {f.name: f.type for f in c.fields}, form, nests)
            self._variants[type] = found
        return self._variants[type]

    def is_nullable(self, type: Type) -> bool:
        """An option is null or its value, unless that value is an option too and so could itself be null."""
        return self._is_option(type) and not self._is_option(self.program.constructors(type)["Some"].fields[0].type)

    def _is_option(self, type: Type) -> bool:
        return {name: len(c.fields) for name, c in self.program.constructors(type).items()} == {"None": 0, "Some": 1}


MAX_DEPTH = 1_000
MAX_PARTS = 5_000_000
MAX_DIGITS = 20_000
_MAX_BITS = math.ceil(MAX_DIGITS * math.log2(10))
_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,9})?|[+-]?\d+/0*[1-9]\d*", re.ASCII)
_WANTED = {"bool": "true or false", "int": "an integer", "nat": "an integer of at least 0", "real": "a number"}


class Mismatch(ValueError):
    """A value is not of the type that was asked for. `path` leads to the part at fault, as in `[2].cents`."""

    def __init__(self, cause: str, path: str = "") -> None:
        super().__init__(cause)
        self.cause, self.path = cause, path

    def __str__(self) -> str:
        path = self.path.removeprefix(".")
        return f"`{path if len(path) < 100 else '...' + path[-100:]}`: {self.cause}" if path else self.cause


def exact_number(text: str) -> Fraction:
    """The value of a decimal numeral, or of a ratio such as `1/3`. Raises `Mismatch`."""
    if not _NUMERAL.fullmatch(text):
        raise _expected("a number", text)
    parts = [Decimal(part) for part in text.split("/")]
    # Checked first: working out 1e999999999 would take hours.
    if any(max(abs(part.adjusted()), len(part.as_tuple().digits)) > MAX_DIGITS for part in parts):
        raise Mismatch(f"a number has over {MAX_DIGITS:,} digits")
    return Fraction(parts[0]) / Fraction(parts[1]) if len(parts) > 1 else Fraction(parts[0])


class Boundary(DatatypeTable):
    """Converts between public values (or their JSON form) and those of compiled code."""

    def __init__(self, program: Program, *, approximate: bool = False) -> None:
        super().__init__(program)
        self.approximate = approximate

    def decode(self, value: object, type: Type, name: str = "") -> Any:
        if builtins.type(value) is History:
            if value.boundary is self and value.type == type:
                return value.value()
            value = list(value)
        try:
            return _Decoder(self).part(value, type, name, 0)
        except Mismatch:
            raise
        except Exception as error:  # from the methods of a foreign object
            raise Mismatch(f"it could not be read ({error.__class__.__name__})", name) from None

    def encode(self, value: Any, type: Type, depth: int = 0) -> Any:
        """Raises `Undefined` at a negative `nat`, and `Undecided` past the limits."""
        kind, args, depth = type.name, type.args, depth + 1
        if kind == "nat" and value < 0:
            raise values.Undefined("a `nat` is negative")
        if kind in _WANTED:
            return value
        # Whatever `decode` lets in must be able to leave, and that counts its first level as 0.
        if depth > MAX_DEPTH + 1 or (kind == "multiset" and values.bag_size(value) > MAX_PARTS):
            raise values.Undecided(f"a value is nested over {MAX_DEPTH:,} deep, or has over {MAX_PARTS:,} parts")
        if _is_text(type):
            return chr(value) if kind == "char" else values.materialize(value) or ""
        if kind in ("seq", "set"):
            members = [self.encode(member, args[0], depth) for member in values.members(value)]
            return public.Seq(members) if kind == "seq" else frozenset(members)
        if kind == "multiset":
            return public.Multiset({self.encode(member, args[0], depth): n for member, n in value.items()})
        if kind == "map":
            pairs = {self.encode(k, args[0], depth): self.encode(v, args[1], depth) for k, v in value.items()}
            return public.Map(pairs) if args[0] == STRING else public.PairMap(pairs)
        if kind == TUPLE:
            return tuple([self.encode(part, arg, depth) for part, arg in zip(value, args, strict=True)])
        if not self.variants(type):
            raise values.Undecided(f"a value of type `{type}` cannot leave the program")
        variant = self.variants(type)[value[0]]
        fields = zip(variant.fields.items(), value[1:], strict=True)
        return Data(variant.name, {name: self.encode(part, of, depth) for (name, of), part in fields}, variant.form)


class _Decoder:
    def __init__(self, boundary: Boundary) -> None:
        self.boundary, self.room = boundary, MAX_PARTS

    def part(self, value: Any, type: Type, step: str, depth: int) -> Any:
        self.room -= 1
        if depth > MAX_DEPTH or self.room < 0:
            raise Mismatch(f"it is nested over {MAX_DEPTH:,} deep, or has over {MAX_PARTS:,} parts")
        if value.__class__.__module__ == "numpy":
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
        if (value is True or value is False) != (kind == "bool"):
            raise _expected(_WANTED[kind], value)
        if kind == "bool" or (kind == "real" and self.boundary.approximate and type(value) is float):
            return value
        number: int | Fraction
        if isinstance(value, int):
            number = int.__index__(value)
        elif isinstance(value, Fraction):
            number = Fraction(int.__index__(value.numerator), int.__index__(value.denominator))
        elif isinstance(value, float):
            number = exact_number(float.__repr__(value)) if math.isfinite(value) else _refuse(kind, value)
        elif isinstance(value, Decimal) or (isinstance(value, str) and kind == "real"):
            number = exact_number(str.strip(str(value)))
        else:
            number = _refuse(kind, value)
        if max(number.numerator.bit_length(), number.denominator.bit_length()) > _MAX_BITS:
            raise Mismatch(f"a number has over {MAX_DIGITS:,} digits")
        if kind == "real":
            return public.nearest_float(Fraction(number)) if self.boundary.approximate else Fraction(number)
        if number.denominator != 1 or (kind == "nat" and number < 0):
            raise _expected(_WANTED[kind], value)
        return number.numerator

    def _collection(self, value: Any, type: Type, depth: int) -> Any:
        kind, args = type.name, type.args
        if kind == "map":
            return self._map(value, type, depth)
        if kind not in ("seq", "set", "multiset", TUPLE):
            raise Mismatch(f"a value of type `{type}` cannot come from outside the program")
        if kind == "multiset" and isinstance(value, Counter):
            value = value.elements()
        elif not (isinstance(value, list | tuple) or (isinstance(value, set | frozenset) and "set" in kind)):
            raise _expected("an array", value)
        if kind == TUPLE:
            if len(items := list(value)) != len(args):
                raise Mismatch(f"expected an array of {len(args)} items, found {len(items)}")
            return tuple([self.part(items[i], arg, f"[{i}]", depth) for i, arg in enumerate(args)])
        parts = [self.part(item, args[0], f"[{i}]", depth) for i, item in enumerate(value)]
        return tuple(parts) if kind == "seq" else frozenset(parts) if kind == "set" else values.bag(parts)

    def _map(self, value: Any, type: Type, depth: int) -> values.FrozenMap:
        if not isinstance(value, Mapping | list | tuple):
            raise _expected("an object" if type.args[0] == STRING else "an array of pairs", value)
        found = values.FrozenMap()
        for i, pair in enumerate(value.items() if isinstance(value, Mapping) else value):
            if not (isinstance(pair, list | tuple) and len(pair) == 2):
                raise _expected("a pair of a key and a value", pair, f"[{i}]")
            step = f"[{_describe(pair[0])}]"
            key, item = self.part(pair[0], type.args[0], step, depth), self.part(pair[1], type.args[1], step, depth)
            if found.setdefault(key, item) != item:
                raise Mismatch("this key has two values", step)
        return found

    def _datatype(self, value: Any, type: Type, variants: dict[str, ConstructorInfo], depth: int) -> tuple[Any, ...]:
        own = isinstance(value, Data) and value.constructor in variants
        if "Some" in variants and variants["Some"].form.nullable and not own:
            [inner] = variants["Some"].fields.values()
            parts = [] if value is None else [self.part(value, inner, "", depth)]
            return variants["Some" if parts else "None"].build(parts)
        if own:
            variant, given = variants[value.constructor], value.fields
        else:
            variant, given = _constructor(value, type, variants), value if isinstance(value, Mapping) else {}
        parts = []
        for (name, of), outside in zip(variant.fields.items(), variant.form.fields, strict=True):
            key = name if own else outside
            if key not in given and not self.boundary.is_nullable(of):
                raise Mismatch(f"`{variant.form.kind}` needs the field `{key}`")
            parts.append(self.part(given.get(key), of, f".{key}", depth))
        return variant.build(parts)


def _constructor(value: Any, type: Type, variants: dict[str, ConstructorInfo]) -> ConstructorInfo:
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
    return (type.args[0] if type.name == "seq" else type).name == "char"


def _text(value: Any, type: Type) -> Any:
    if not isinstance(value, str):
        raise _expected("a string", value)
    try:
        text = str.encode(value).decode()
    except UnicodeEncodeError:
        raise Mismatch("the text holds half of a surrogate pair, which is not a character") from None
    if type.name == "char" and len(text) != 1:
        raise _expected("one character", text)
    if len(text) > values.MAX_LENGTH:
        raise Mismatch(f"the text has over {values.MAX_LENGTH:,} characters")
    return values.Char(ord(text)) if type.name == "char" else text or ()


def _refuse(kind: str, value: object) -> int:
    raise _expected(_WANTED[kind], value)


def _expected(wanted: str, found: object, path: str = "") -> Mismatch:
    return Mismatch(f"expected {wanted}, found {_describe(found)}", path)


def _describe(value: Any) -> str:
    if type(value) is str:
        return public.dumps(value[:40].encode(errors="replace").decode()) + "..." * (len(value) > 40)
    if type(value) in (int, Fraction):
        short = max(value.numerator.bit_length(), value.denominator.bit_length()) < 128
        return public.dumps(public.to_json(value)) if short else "a long number"
    if value is None or type(value) in (bool, float):
        return public.dumps(value)
    if type(value) is Data:
        return f"`{value.constructor}`"
    if isinstance(value, Mapping | list | tuple):
        return "an object" if isinstance(value, Mapping) else "an array"
    return f"a Python {type(value).__name__}"
