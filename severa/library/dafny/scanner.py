"""Turns text into tokens, as Dafny's scanner does. Text that Dafny might read in another way is refused."""

import re
from typing import NamedTuple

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

_KEYWORD = re.compile(
    """abstract|allocated|as|assert|assume|break|by|calc|case|class|codatatype|colemma|const|constructor|continue
    |copredicate|datatype|decreases|else|ensures|exists|expect|export|extends|false|for|forall|free|fresh|function|ghost
    |if|imap|import|in|include|inductive|invariant|is|iset|iterator|label|lemma|map|match|method|modifies|modify|module
    |multiset|nameonly|new|newtype|nonincreases|null|old|opened|predicate|print|provides|reads|refines|requires|return
    |returns|reveal|reveals|seq|set|static|then|this|trait|true|twostate|type|unchanged|var|while|witness|yield|yields
    |array(?:1[0-9]+|[2-9][0-9]*)?[?]?""",
    re.VERBOSE,
)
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


def scan(text: str) -> list[DafnyToken]:
    """Return the tokens without comments, and then one of kind `end`. Raises `UnreadableDafnyError`."""
    # Dafny gives every line the ending of the first, which shows in a verbatim string.
    first = _LINE_END.search(text)
    ending = first.group() if first else "\n"
    text = _LINE_END.sub(ending, text.removeprefix("\ufeff"))
    for pattern, cause in ((_DIRECTIVE, "a line may not start with `#`"), (_NOT_TEXT, "Dafny cannot read this text")):
        if found := pattern.search(text):
            raise UnreadableDafnyError(text.count(ending, 0, found.start()) + 1, cause)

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
        elif kind != "blank":
            tokens.append(DafnyToken(_word_kind(found.group()) if kind == "word" else kind, found.group(), line))
        line += text.count(ending, position, end)
        position = end
    return [*tokens, DafnyToken("end", "", line)]


def _word_kind(word: str) -> str:
    if _KEYWORD.fullmatch(word):
        return "keyword"
    return "scalar" if _SCALAR.fullmatch(word) else "name"


def _comment_end(text: str, start: int, line: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark.group() == "/*" else -1
        if depth == 0:
            return mark.end()
    raise UnreadableDafnyError(line, "this comment never ends; comments nest")
