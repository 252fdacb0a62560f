"""Finds a rule that may let an action out because a tool's error passed for a success."""

from __future__ import annotations

from collections.abc import Iterator

from severa.analysis.audit.findings import AuditFinding, quoted, shown
from severa.conversations.conversation import dialogue_of
from severa.conversations.replies.reliance import Release, Reliance
from severa.errors import UsageError
from severa.lang import tree as t
from severa.lang.source import Span
from severa.runtime.machine import Machine


def unchecked_replies(machine: Machine) -> Iterator[AuditFinding]:
    """For an agent that holds conversations; nothing for any other."""
    if (dialogue := dialogue_of(machine)) is None:
        return
    tools = [tool for tool in machine.program.constructors(dialogue.action).values() if tool.name != "Say"]
    try:
        dialogue.check_outcomes()
    except UsageError:
        return  # it is given its history as data, and reads no reply
    try:
        reliance = Reliance(machine, dialogue)
    except UsageError as error:
        message, _, help = str(error).partition("\n  help: ")
        yield AuditFinding("bad-reply-predicate", message, machine.program.datatypes[dialogue.action.name].span, help)
        return
    for tool in tools:
        if release := reliance.on_error(tool.name):
            yield _error_succeeds(tool, release)
        elif release := reliance.on_failure(tool.name):
            yield _failure_counts(tool, release)


def _error_succeeds(tool: t.Constructor, release: Release) -> AuditFinding:
    effect, related = "and the rules are too tangled to show that none relies on that", list[tuple[Span, str]]()
    if release.clause:
        effect = f"and that may be what lets `{release.action}` meet {quoted(release.clause.span)}"
        related.append((release.clause.span, "this rule depends on it"))
    message = f"an error from `{tool.name}`, such as {shown(release.reply)}, counts as a success, {effect}"
    values = {"tool": tool.name, "reply": release.reply, "action": release.action}
    return AuditFinding("any-reply-succeeds", message, tool.span, _how_to_describe(tool), tuple(related), values=values)


def _failure_counts(tool: t.Constructor, release: Release) -> AuditFinding:
    """Only a warning, since a rule about turns or attempts may mean just that."""
    assert release.clause
    message = f"even a call of `{tool.name}` that failed may let `{release.action}` meet {quoted(release.clause.span)}"
    help = f"if the call must have succeeded, have the rule test `outcome.{tool.setting('result')}?`"
    values = {"tool": tool.name, "action": release.action}
    return AuditFinding("failed-call-counts", message, tool.span, help, severity="warning", values=values)


def _how_to_describe(tool: t.Constructor) -> str:
    if predicate := tool.setting("reply"):
        return f"make `{predicate}` true only of a good reply: say what is good, and not what is bad"
    return (
        f'describe a good reply. For text, write `{{:reply "IsGood"}}` before `{tool.name}` and declare '
        '`predicate IsGood(reply: string) { reply == "ok" }`, with your own test. For JSON, give '
        f"`{tool.setting('result')}` a number, or a datatype with a field that only a success has, or have the "
        'rule test the reply, as in `status == "ok"`'
    )
