"""The audit's check on tools' replies: rules that may let an action out because an error passed for a success.

`replies.reliance` does the analysis. This words what it finds. `severa.api.audit` hands the check to the audit.
"""

from __future__ import annotations

from collections.abc import Iterator

from severa.analysis.audit.findings import AuditFinding, quoted, shown
from severa.conversations.conversation import dialogue_of
from severa.conversations.replies.reliance import RelianceAnalysis, ReplyReliance
from severa.errors import UsageError
from severa.lang import tree as t
from severa.lang.source import Span
from severa.runtime.machine import Machine


def unchecked_replies(machine: Machine) -> Iterator[AuditFinding]:
    """Yield a finding for each tool on whose errors or failed calls a rule relies, if the agent converses."""
    dialogue = dialogue_of(machine)
    if dialogue is None:
        return
    try:
        dialogue.check_outcomes()
    except UsageError:
        return  # it is given its history as data, and reads no reply
    try:
        analysis = RelianceAnalysis(machine, dialogue)
    except UsageError as error:
        message, _, help = str(error).partition("\n  help: ")
        yield AuditFinding("bad-reply-predicate", message, machine.program.datatypes[dialogue.action.name].span, help)
        return
    for tool in machine.program.constructors(dialogue.action).values():
        if tool.name == "Say":
            continue
        if reliance := analysis.on_error(tool.name):
            yield _error_counts_as_success(tool, reliance)
        elif reliance := analysis.on_failure(tool.name):
            yield _failed_call_counts(tool, reliance)


def _error_counts_as_success(tool: t.Constructor, reliance: ReplyReliance) -> AuditFinding:
    related: tuple[tuple[Span, str], ...] = ()
    if reliance.clause:
        effect = f"and that may be what lets `{reliance.action}` meet {quoted(reliance.clause.span)}"
        related = ((reliance.clause.span, "this rule depends on it"),)
    else:
        effect = "and the rules are too tangled to show that none relies on that"
    message = f"an error from `{tool.name}`, such as {shown(reliance.reply)}, counts as a success, {effect}"
    values = {"tool": tool.name, "reply": reliance.reply, "action": reliance.action}
    return AuditFinding("any-reply-succeeds", message, tool.span, _how_to_describe(tool), related, values=values)


def _failed_call_counts(tool: t.Constructor, reliance: ReplyReliance) -> AuditFinding:
    """This is only a warning, since a rule about turns or attempts may mean just that."""
    assert reliance.clause
    rule = quoted(reliance.clause.span)
    message = f"even a call of `{tool.name}` that failed may let `{reliance.action}` meet {rule}"
    help = f"if the call must have succeeded, have the rule test `outcome.{tool.setting('result')}?`"
    values = {"tool": tool.name, "action": reliance.action}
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
