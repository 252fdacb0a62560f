"""`severa.audit`, and the quick audit before a search: `severa.analysis.audit`, given the data and conversations."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from severa.analysis.audit import Audit, audit_files, quick_findings
from severa.analysis.audit.files import DataReader
from severa.analysis.audit.findings import AuditFinding, quoted, shown
from severa.conversations.conversation import dialogue_of
from severa.conversations.replies.reliance import RelianceAnalysis, ReplyReliance
from severa.errors import UsageError, explaining_exhaustion
from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.source import Diagnostic, Span
from severa.progress import Progress, reporting
from severa.runtime.machine import Machine
from severa.tasks.examples import Example, data_file, read_examples

StrPath = str | os.PathLike[str]


@explaining_exhaustion()
def audit(
    path: StrPath | Iterable[StrPath],
    *,
    data: StrPath | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Audit:
    """Check the specs, programs and libraries at one path or several. This imports and runs their externs.

    `data` is a file of rows to check each agent against, in place of its own `{:data}`. `seed` fixes the test values.
    What is wrong with a file is in the result. A missing path, or `data` that does not fit, raises.
    """
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else list(map(Path, path))
    given = None if data is None else Path(data)
    reader = DataReader(named_file=data_file, read=partial(read_examples, labelled=False))
    with reporting(progress):
        return audit_files(paths, data=given, reader=reader, checks=[unchecked_replies], seed=seed)


def findings_before_search(
    program: Program, folder: Path, examples: Sequence[Example] = (), seed: int = 0, *, data: Path | None = None
) -> list[Diagnostic]:
    """Run the quick audit. `data` is the file that the examples came from, if that is not the spec's own."""
    file = data or (data_file(program) if examples else None)
    return quick_findings(program, folder, examples, seed, data=file, checks=[unchecked_replies])


def unchecked_replies(machine: Machine) -> Iterator[AuditFinding]:
    """Find rules that may let an action out because a tool's error passed for a success, if the agent converses."""
    if (dialogue := dialogue_of(machine)) is None:
        return
    tools = [tool for tool in machine.program.constructors(dialogue.action).values() if tool.name != "Say"]
    try:
        dialogue.check_outcomes()
    except UsageError:
        return  # it is given its history as data, and reads no reply
    try:
        reliance = RelianceAnalysis(machine, dialogue)
    except UsageError as error:
        message, _, help = str(error).partition("\n  help: ")
        yield AuditFinding("bad-reply-predicate", message, machine.program.datatypes[dialogue.action.name].span, help)
        return
    for tool in tools:
        if release := reliance.on_error(tool.name):
            yield _error_succeeds(tool, release)
        elif release := reliance.on_failure(tool.name):
            yield _failure_counts(tool, release)


def _error_succeeds(tool: t.Constructor, release: ReplyReliance) -> AuditFinding:
    effect, related = "and the rules are too tangled to show that none relies on that", list[tuple[Span, str]]()
    if release.clause:
        effect = f"and that may be what lets `{release.action}` meet {quoted(release.clause.span)}"
        related.append((release.clause.span, "this rule depends on it"))
    message = f"an error from `{tool.name}`, such as {shown(release.reply)}, counts as a success, {effect}"
    values = {"tool": tool.name, "reply": release.reply, "action": release.action}
    return AuditFinding("any-reply-succeeds", message, tool.span, _how_to_describe(tool), tuple(related), values=values)


def _failure_counts(tool: t.Constructor, release: ReplyReliance) -> AuditFinding:
    """This is only a warning, since a rule about turns or attempts may mean just that."""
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
