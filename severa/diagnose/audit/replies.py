"""Finds a rule that takes any text from a tool for a success, and so takes an error message for one."""

from __future__ import annotations

from collections.abc import Iterator

from severa.agents.conversation import dialogue_of
from severa.agents.replies.releases import Release, ReleaseSearch
from severa.diagnose.audit.findings import Finding, quoted, shown
from severa.errors import UsageError
from severa.lang import tree as t
from severa.runtime.machine import Machine


def unchecked_replies(machine: Machine) -> Iterator[Finding]:
    """For an agent that holds conversations; nothing for any other."""
    if (dialogue := dialogue_of(machine)) is None:
        return
    tools = [tool for tool in machine.program.constructors(dialogue.action).values() if tool.name != "Say"]
    try:
        dialogue.check_outcomes()
    except UsageError:
        return  # it is given its history as data, and reads no reply
    try:
        search = ReleaseSearch(machine, dialogue)
    except UsageError as error:
        message, _, help = str(error).partition("\n  help: ")
        yield Finding("bad-reply-predicate", message, machine.program.datatypes[dialogue.action.name].span, help)
        return
    reported = set[int]()
    for tool in tools:
        if release := search.on_any_text(tool.name):
            if id(release) not in reported:  # tools that no rule tells apart share one
                reported.add(id(release))
                yield _any_text(tool, release)
        elif release := search.on_failure(tool.name):
            yield _failure_counts(tool, release)
        elif search.is_in_doubt(tool.name):
            message = f"any text from `{tool.name}` counts as a success, even an error's, and a rule may rely on that"
            yield Finding("reply-not-described", message, tool.span, _how_to_describe(tool), severity="warning")


def _any_text(tool: t.Constructor, release: Release) -> Finding:
    message = (
        f"any text from `{tool.name}` counts as a success, even an error's: the reply {shown(release.reply)} is what "
        f"lets {shown(release.action)} meet {quoted(release.clause.span)}"
    )
    related = ((release.clause.span, "this rule relies on it"),)
    return Finding("any-reply-succeeds", message, tool.span, _how_to_describe(tool), related, values=_values(release))


def _failure_counts(tool: t.Constructor, release: Release) -> Finding:
    """Only a warning, since a rule about turns or attempts may mean just that."""
    message = (
        f"even a call of `{tool.name}` that failed lets {shown(release.action)} meet {quoted(release.clause.span)}"
    )
    help = f"if the call must have succeeded, have the rule test `outcome.{tool.setting('result')}?`"
    return Finding("failed-call-counts", message, tool.span, help, severity="warning", values=_values(release))


def _values(release: Release) -> dict[str, object]:
    return {"history": list(release.history), "action": release.action}


def _how_to_describe(tool: t.Constructor) -> str:
    if predicate := tool.setting("reply"):
        return f"make `{predicate}` true only of a good reply: say what is good, and not what is bad"
    return (
        f'describe a good reply. For text, write `{{:reply "IsGood"}}` before `{tool.name}` and declare '
        '`predicate IsGood(reply: string) { reply == "ok" }`, with your own test. For JSON, give '
        f"`{tool.setting('result')}` a number, or a datatype with a field that only a success has"
    )
