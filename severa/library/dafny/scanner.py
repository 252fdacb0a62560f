"""Turns text into tokens, as Dafny's scanner does. Text that Dafny might read in another way is refused."""

import re
from typing import NamedTuple

_MAX_QUOTED = 40  # characters; a token can be a string of any length
# Quantifiers such as `*+` are possessive, so that no text makes a pattern backtrack for long.
_NAME_PART = r"[A-Za-z0-9_?']"
_DIGITS = r"[0-9](?:_?[0-9])*+"
_ESCAPE = r"""\\(?:['"\\0nrt]|u[0-9a-fA-F]{4}|U\{[0-9a-fA-F](?:_?[0-9a-fA-F])*+\})"""
# The longest token wins, so `'a'` is a character but `'a'b` and `'a` are names. Dafny has no token `<-`, but it
# does tell `x <- s` from `x < -s`.
_TOKEN = re.compile(
    rf"""(?P<blank>[ \t\r\n]++ | //[^\r\n]*+) | (?P<comment>/\*)
    | (?P<text>@"(?:[^"]|"")*+" | "(?:[^"\\\r\n]|{_ESCAPE})*+" | (?!'{_NAME_PART}{{3}})'(?:[^'\\\r\n]|{_ESCAPE})')
    | (?P<word>[A-Za-z_?]{_NAME_PART}*+ | '{_NAME_PART}{{3,}}+ | '(?:{_NAME_PART}[A-Za-z0-9_?]?)?)
    | (?P<scientific>{_DIGITS}(?:\.{_DIGITS})?e-?{_DIGITS})
    | (?P<number>0x[0-9a-fA-F](?:_?[0-9a-fA-F])*+ | {_DIGITS}(?:\.{_DIGITS})?)
    | (?P<symbol><==> | ==> | <== | --> | \.\.\.? | !in(?!{_NAME_PART}) | <-(?!-?>) | \{{: | :[:=|-] | [=~-]> | [=!<>]=
        | && | \|\| | [-+*/%<>=!|&^.,;:()\[\]{{}}@\#`])""",
    re.VERBOSE,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_LINE_END = re.compile(r"\r\n?|\n")
# Lines such as `#if` and `#line` are dropped before scanning, in comments and strings too. .NET looks for them with a
# comparison that skips invisible characters.
_DIRECTIVE = re.compile(r"(?<![^\r\n])[^!-~\r\n]*+#")
# U+10000 is the scanner's own mark for the end of the file.
_NOT_TEXT = re.compile("[\0\ud800-\udfff\U00010000]")
_REFUSED_TEXT = (
    (_DIRECTIVE, "a line may not start with `#`"),
    (_NOT_TEXT, "Dafny cannot read this text"),
)

_KEYWORD = re.compile(
    """abstract|allocated|as|assert|assume|break|by|calc|case|class|codatatype|colemma|const|constructor|continue
    |copredicate|datatype|decreases|else|ensures|exists|expect|export|extends|false|for|forall|free|fresh|function|ghost
    |if|imap|import|in|include|inductive|invariant|is|iset|iterator|label|lemma|map|match|method|modifies|modify|module
    |multiset|nameonly|new|newtype|nonincreases|null|old|opened|predicate|print|provides|reads|refines|requires|return
    |returns|reveal|reveals|seq|set|static|then|this|trait|true|twostate|type|unchanged|var|while|witness|yield|yields
    |array(?:1[0-9]+|[2-9][0-9]*)?[?]?""",
    re.VERBOSE,
)
# The built-in types that take no arguments. Dafny reserves these words too.
_SCALAR = re.compile(r"bool|char|int|nat|real|ORDINAL|string|object[?]?|bv(?:0|[1-9][0-9]*)")


class UnreadableDafnyError(Exception):
    """The text is not Dafny, or cannot be read with certainty as Dafny would read it."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


class DafnyToken(NamedTuple):
    """One token, and the line on which it starts."""

    kind: str
    """One of: name, keyword, scalar (such as `int`), number, scientific, text (a character too), symbol, end."""
    text: str
    line: int

    def quoted(self) -> str:
        """Return the text in backticks for a message, cut short if it is long."""
        return f"`{self.text[:_MAX_QUOTED]}`"


def scan(text: str) -> list[DafnyToken]:
    """Return the tokens without comments, and then one of kind `end`. Raises `UnreadableDafnyError`.

    >>> [(token.kind, token.text) for token in scan("assert n > 0 /* why */")]
    [('keyword', 'assert'), ('name', 'n'), ('symbol', '>'), ('number', '0'), ('end', '')]
    """
    # Dafny gives every line the ending of the first, which shows in a verbatim string.
    first_ending = _LINE_END.search(text)
    ending = first_ending.group() if first_ending else "\n"
    text = _LINE_END.sub(ending, text.removeprefix("\ufeff"))

    for pattern, cause in _REFUSED_TEXT:
        found = pattern.search(text)
        if found:
            line = text.count(ending, 0, found.start()) + 1
            raise UnreadableDafnyError(line, cause)

    tokens: list[DafnyToken] = []
    position = 0
    line = 1
    while position < len(text):
        found = _TOKEN.match(text, position)
        if found is None:
            raise UnreadableDafnyError(line, f"no token starts at {text[position : position + 10]!a}")
        kind = found.lastgroup or ""
        end = found.end()
        if kind == "comment":
            end = _comment_end(text, position, line)
        elif kind == "word":
            tokens.append(DafnyToken(_word_kind(found.group()), found.group(), line))
        elif kind != "blank":
            tokens.append(DafnyToken(kind, found.group(), line))
        line += text.count(ending, position, end)
        position = end
    tokens.append(DafnyToken("end", "", line))
    return tokens


def _word_kind(word: str) -> str:
    if _KEYWORD.fullmatch(word):
        return "keyword"
    return "scalar" if _SCALAR.fullmatch(word) else "name"


def _comment_end(text: str, start: int, line: int) -> int:
    """Return the offset just after the comment that opens at `start`, which is on `line`. Comments nest."""
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark.group() == "/*" else -1
        if depth == 0:
            return mark.end()
    raise UnreadableDafnyError(line, "this comment never ends; comments nest")
