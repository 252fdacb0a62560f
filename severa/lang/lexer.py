"""Source text to words. Comments nest, as Dafny's do, which a regular lexer cannot follow."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fractions import Fraction

from severa.lang.source import Source, Span, refusal

MAX_BRACKETS = 100
MAX_TOKENS = 150_000
MAX_NUMBER_LENGTH = 1_000

_WORD = re.compile(
    r"""(?P<space>[ \t\n\f]+) | (?P<line>//[^\n]*) | (?P<comment>/\*)
    | (?P<TEXT>@"(?:[^"]|"")*+" | "(?:[^"\\\n]|\\.)*+")
    | (?P<CHARACTER>'(?:[^'\\\n]|\\U\{\w*\}|\\u\w{4}|\\.)')
    | (?P<REAL_NUMBER>[0-9](?:_?[0-9])*+ (?: \.[0-9](?:_?[0-9])*+ (?:e[-+]?[0-9]+)? | e[-+]?[0-9]+ ))
    | (?P<INTEGER>0x[0-9a-fA-F](?:_?[0-9a-fA-F])*+ | [0-9](?:_?[0-9])*+)
    | (?P<symbol><==>|==>|<==|-->|!in(?![\w'?])|\{:|::|:=|:\||:-|=>|==|!=|<=|>=|!!|&&|\|\||->|~>|\.\.
        |[-+*/%<>=!|.,;:()\[\]{}])
    | (?P<NAME>[A-Za-z_][A-Za-z0-9_'?]*)""",
    re.VERBOSE,
)
_DIGITS = re.compile(r"(?P<INTEGER>[0-9]+)")
_COMMENT_MARK = re.compile(r"/\*|\*/")
_ESCAPE = re.compile(r"\\(U\{[0-9a-fA-F_]{1,12}\}|.)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "0": "\0", "\\": "\\", "'": "'", '"': '"'}
_NEVER_READ = re.compile(r"^[ \t]*#(?:if|elsif|else|endif)\b|[\ud800-\udfff]", re.MULTILINE)
OPENING = ("(", "[", "{", "{:")
CLOSING = (")", "]", "}")


@dataclass(slots=True)
class Token:
    """`kind` is NAME (keywords too), symbol, or a kind of literal. `doc` is the comment just above it."""

    kind: str
    text: str
    span: Span
    doc: str = ""
    partner: int = -1
    """For an opening bracket, how many words further on it closes."""


def tokenize(source: Source) -> list[Token]:
    text, position, doc = source.text, 0, ""
    if odd := _NEVER_READ.search(text):
        what = "preprocessor lines are not read" if "#" in odd.group() else "this is not a Unicode character"
        raise refusal("unsupported", what, Span(source, *odd.span()), "remove it")
    found: list[Token] = []
    open_brackets: list[int] = []
    while position < len(text):
        # After a dot, `1.0` is two tuple fields and not a number.
        after_dot = found and found[-1].text == "."
        match = (_DIGITS.match(text, position) if after_dot else None) or _WORD.match(text, position)
        if match is None:
            raise _stray(Span(source, position, position + 1))
        kind, start, position = match.lastgroup or "", position, match.end()
        if kind == "comment":
            position = _comment_end(source, start)
            lines = text[start + 3 : position - 2].split("\n") if text.startswith("/**", start) else []
            doc = "\n".join(re.sub(r"^\s*(\*+ ?)?", "", line).rstrip() for line in lines).strip()
        elif kind == "line":
            starts_line = not found or "\n" in text[found[-1].span.end : start]
            doc = f"{doc}\n{match.group().lstrip('/').strip()}"[-10_000:].strip() if starts_line else ""
        elif kind == "space":
            doc = "" if match.group().count("\n") > 1 else doc
        else:
            word = Token(kind, match.group(), Span(source, start, position), doc)
            if len(found) >= MAX_TOKENS:
                raise refusal("too-large", f"this file is too large: over {MAX_TOKENS:,} tokens", word.span, "split it")
            if word.text in OPENING:
                open_brackets.append(len(found))
                if len(open_brackets) > MAX_BRACKETS:
                    message = f"brackets are nested over {MAX_BRACKETS} deep"
                    raise refusal("too-deep", message, word.span, "close them, or move parts into functions")
            elif word.text in CLOSING and open_brackets:
                opened = open_brackets.pop()
                found[opened].partner = len(found) - opened
            found.append(word)
            doc = ""
    return found


def _stray(span: Span) -> Exception:
    if span.text == '"':
        return refusal("syntax", "this string does not end on its line", span, "close it; write a line break as \\n")
    if span.text == "'":
        return refusal("syntax", "single quotes hold exactly one character", span, "put a string in double quotes")
    if span.text == "@":
        return refusal("unsupported", "`@` attributes are not read", span, "remove it")
    help = {"&": "write `&&`", "^": "there is no power operator; multiply", "#": "a comment starts with `//`"}
    return refusal("syntax", f"unexpected character {span.text!r}", span, help.get(span.text, "remove it"))


def _comment_end(source: Source, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(source.text, start):
        depth += 1 if mark.group() == "/*" else -1
        if depth == 0:
            return mark.end()
    span = Span(source, start, start + 2)
    raise refusal("syntax", "this comment never ends", span, "comments nest: each `/*` needs its own `*/`")


def number_value(span: Span) -> Fraction:
    digits = span.text.replace("_", "")
    hexadecimal = digits.startswith("0x")
    if len(digits) > MAX_NUMBER_LENGTH or (not hexadecimal and abs(int(digits.partition("e")[2] or 0)) > 999):
        raise refusal("too-large", f"a number may have {MAX_NUMBER_LENGTH:,} digits at most", span, "shorten it")
    return Fraction(int(digits, 16)) if hexadecimal else Fraction(digits)


def text_value(span: Span) -> str:
    """The characters that a string or character literal stands for."""

    def unescape(match: re.Match[str]) -> str:
        escape = match.group(1)
        if escape in _ESCAPES:
            return _ESCAPES[escape]
        digits = escape[2:-1].replace("_", "")
        code = int(digits, 16) if digits else -1
        if 0 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF:
            return chr(code)
        place = Span(span.source, span.start + 1 + match.start(), span.start + 1 + match.end())
        raise refusal("syntax", "unknown escape", place, "Dafny 4 has \\n \\r \\t \\0 \\\\ \\' \\\" and \\U{E9}")

    if span.text.startswith("@"):
        return span.text[2:-1].replace('""', '"')
    return _ESCAPE.sub(unescape, span.text[1:-1])
