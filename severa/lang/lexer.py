"""Splits source text into tokens. Comments nest, as Dafny's do, which lark's regular lexer could not follow."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fractions import Fraction

from severa.lang.source import Source, Span, refusal

MAX_BRACKETS = 100
MAX_TOKENS = 150_000
MAX_NUMBER_LENGTH = 1_000
_MAX_EXPONENT = 999
_MAX_DOC_LENGTH = 10_000

_TOKEN = re.compile(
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
# Dafny acts on preprocessor lines even inside comments and strings, and a lone surrogate is no character.
_NEVER_READ = re.compile(r"^[ \t]*#(?:if|elsif|else|endif)\b|[\ud800-\udfff]", re.MULTILINE)
OPENING = ("(", "[", "{", "{:")
CLOSING = (")", "]", "}")


@dataclass(slots=True)
class Token:
    """A name, a keyword, a symbol or a literal."""

    kind: str
    """NAME (keywords too), symbol, or a kind of literal."""
    text: str
    span: Span
    doc: str = ""
    """The comment just above it."""
    partner: int = -1
    """For an opening bracket, how many tokens further on it closes."""


def tokenize(source: Source) -> list[Token]:
    """The tokens of a source, without its spaces and comments. Raises `SourceError`."""
    text = source.text
    if odd := _NEVER_READ.search(text):
        what = "preprocessor lines are not read" if "#" in odd.group() else "this is not a Unicode character"
        raise refusal("unsupported", what, Span(source, *odd.span()), "remove it")

    tokens: list[Token] = []
    open_brackets: list[int] = []
    position = 0
    doc = ""
    while position < len(text):
        # After a dot, `1.0` is two tuple fields and not a number.
        after_dot = tokens and tokens[-1].text == "."
        match = _DIGITS.match(text, position) if after_dot else None
        if match is None:
            match = _TOKEN.match(text, position)
        if match is None:
            raise _stray_character(Span(source, position, position + 1))
        kind = match.lastgroup or ""
        start, position = match.span()
        if kind == "comment":
            position = _comment_end(source, start)
            doc = _block_doc(text[start:position])
        elif kind == "line":
            # A comment at the end of a line of code is about that code, and not about what follows.
            starts_line = not tokens or "\n" in text[tokens[-1].span.end : start]
            line = match.group().lstrip("/").strip()
            doc = f"{doc}\n{line}"[-_MAX_DOC_LENGTH:].strip() if starts_line else ""
        elif kind == "space":
            if match.group().count("\n") > 1:
                doc = ""  # A blank line parts a comment from what follows.
        else:
            _append(Token(kind, match.group(), Span(source, start, position), doc), tokens, open_brackets)
            doc = ""
    return tokens


def _append(token: Token, tokens: list[Token], open_brackets: list[int]) -> None:
    """Add a token within the limits, and pair a closing bracket with the last of the positions in `open_brackets`."""
    if len(tokens) >= MAX_TOKENS:
        raise refusal("too-large", f"this file is too large: over {MAX_TOKENS:,} tokens", token.span, "split it")
    if token.text in OPENING:
        open_brackets.append(len(tokens))
        if len(open_brackets) > MAX_BRACKETS:
            message = f"brackets are nested over {MAX_BRACKETS} deep"
            raise refusal("too-deep", message, token.span, "close them, or move parts into functions")
    elif token.text in CLOSING and open_brackets:
        opened = open_brackets.pop()
        tokens[opened].partner = len(tokens) - opened
    tokens.append(token)


def _block_doc(comment: str) -> str:
    """The text of a `/** ... */` comment, without its stars. A plain `/* ... */` documents nothing."""
    if not comment.startswith("/**"):
        return ""
    lines = comment[3:-2].split("\n")
    return "\n".join(re.sub(r"^\s*(\*+ ?)?", "", line).rstrip() for line in lines).strip()


def _stray_character(span: Span) -> Exception:
    """The error for a character at which no token starts."""
    if span.text == '"':
        return refusal("syntax", "this string does not end on its line", span, "close it; write a line break as \\n")
    if span.text == "'":
        return refusal("syntax", "single quotes hold exactly one character", span, "put a string in double quotes")
    if span.text == "@":
        return refusal("unsupported", "`@` attributes are not read", span, "remove it")
    help = {"&": "write `&&`", "^": "there is no power operator; multiply", "#": "a comment starts with `//`"}
    return refusal("syntax", f"unexpected character {span.text!r}", span, help.get(span.text, "remove it"))


def _comment_end(source: Source, start: int) -> int:
    """The offset just after the comment that opens at `start`."""
    depth = 0
    for mark in _COMMENT_MARK.finditer(source.text, start):
        depth += 1 if mark.group() == "/*" else -1
        if depth == 0:
            return mark.end()
    span = Span(source, start, start + 2)
    raise refusal("syntax", "this comment never ends", span, "comments nest: each `/*` needs its own `*/`")


def number_value(span: Span) -> Fraction:
    """The exact value of an integer or real literal."""
    digits = span.text.replace("_", "")
    hexadecimal = digits.startswith("0x")
    exponent = "" if hexadecimal else digits.partition("e")[2]
    if len(digits) > MAX_NUMBER_LENGTH or abs(int(exponent or 0)) > _MAX_EXPONENT:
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
        if 0 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF:  # a code point, and not a surrogate
            return chr(code)
        place = Span(span.source, span.start + 1 + match.start(), span.start + 1 + match.end())
        raise refusal("syntax", "unknown escape", place, "Dafny 4 has \\n \\r \\t \\0 \\\\ \\' \\\" and \\U{E9}")

    if span.text.startswith("@"):
        return span.text[2:-1].replace('""', '"')
    return _ESCAPE.sub(unescape, span.text[1:-1])
