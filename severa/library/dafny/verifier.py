"""Dafny as an agent's tool. The text may be a model's, so it is screened before Dafny sees it."""

from itertools import pairwise

from severa.library.dafny.scanner import UnreadableDafnyError, scan
from severa.proof.driver import run_dafny
from severa.proof.report import DafnyMessage, ProofOutcome
from severa.proof.toolchain import find_dafny

MAX_ERRORS = 10
_MAX_QUOTED_LINE = 200  # characters
# Dafny hands attributes that it does not know to Boogie, where some set the solver's options, and so its files.
_HARMLESS_ATTRIBUTES = frozenset(
    {"abstemious", "assumption", "autoReq", "autocontracts", "autotriggers", "axiom", "compile", "concurrent"}
    | {"contradiction", "error", "extern", "focus", "fuel", "heapQuantifier", "induction", "inductionTrigger"}
    | {"isolate", "isolate_assertions", "main", "matchingloop", "matchinglooprewrite", "nativeType", "nowarn", "only"}
    | {"opaque", "print", "resource_limit", "rlimit", "split_here", "subsumption", "tailrecursion", "termination"}
    | {"test", "timeLimit", "timeLimitMultiplier", "transparent", "trigger", "vcs_split_on_every_assert", "verify"}
)


def verifier_errors(program: str) -> str:
    """Return what the installed Dafny has against the program, or "" if it verifies.

    Raises `DafnyError` if no Dafny is installed.
    """
    if cause := _refusal(program):
        return f"Dafny was not run: {cause}"
    report = run_dafny(find_dafny(), program)
    if report.outcome is ProofOutcome.PROVED:
        return ""
    lines = program.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    errors = [_described(message, lines) for message in report.messages if not message.warning]
    explanations = [text for text in (*errors[:MAX_ERRORS], report.detail) if text]
    # The result is never empty, which would mean that the program verifies.
    return "\n".join(explanations) or report.outcome.value


def verifies(program: str) -> bool:
    """Whether the installed Dafny verifies the program."""
    return not verifier_errors(program)


def _refusal(program: str) -> str:
    """Say why it is not safe to give this text to Dafny, or return "" if it is."""
    try:
        tokens = scan(program)
    except UnreadableDafnyError as error:
        return str(error)
    for token, following in pairwise(tokens):
        if token.text == "include":
            return f"line {token.line}: the program may not include other files"
        # Were Dafny to read `{ :name}` as an attribute, it would get past the next test.
        if token.text == "{" and following.text == ":":
            return f"line {token.line}: an attribute starts with `{{:`"
        if token.text == "{:" and following.text not in _HARMLESS_ATTRIBUTES:
            return f"line {token.line}: the attribute {following.quoted()} is not known to be harmless"
    return ""


def _described(message: DafnyMessage, lines: list[str]) -> str:
    """Word an error. Each place comes with its line's text, as a model counts lines badly."""

    def placed(line: int, text: str) -> str:
        if not 0 < line <= len(lines):
            return text
        source = lines[line - 1].strip()[:_MAX_QUOTED_LINE]
        return f"line {line}, `{source}`: {text}"

    related = [f"  see {placed(line, text or 'related')}" for line, text in message.related]
    return "\n".join([placed(message.line, message.text), *related])
