"""What a reflector is shown of one run at one call site."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from severa.conversations.run_text import RunText, StepText, clip, conversation_text
from severa.conversations.transcripts import read_messages
from severa.first_error.mistakes import Judge, first_error
from severa.lang.program import Program
from severa.learn.prompts.settings import Reflection
from severa.learn.rl.work import Outcome
from severa.models.prompting.language import Question
from severa.models.prompting.schemas import sketch
from severa.rollouts.records import EpisodeRollout, ExampleRollout
from severa.runtime.model import Request
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import FAILED, GuardCall
from severa.tasks.environments.interface import Environment

_LONGEST_REPLY = 600


@dataclass(frozen=True)
class Case:
    site: str
    brief: str
    """The program's own instructions at the site, and its tools."""
    text: str
    flawless: bool
    """Whether the run was right, and the guard rejected nothing."""


@dataclass(frozen=True)
class Reporter:
    program: Program
    settings: Reflection
    environment: Environment | None
    judge: Judge | None

    def cases(self, run: ExampleRollout | EpisodeRollout, outcome: Outcome, sites: Sequence[str]) -> list[Case]:
        """One for each of the sites at which the model gave a reply. A server's fault teaches nothing."""
        failed, room = outcome.credit < 1, 4 * self.settings.run_tokens
        error = first_error(run, failed=True, environment=self.environment, judge=self.judge) if failed else None
        verdict = "The final result was right."
        if failed:
            why = error.text(expected=self.settings.answers) if error else f"its score was {outcome.score:g}"
            verdict = f"The run went wrong. First error: {why}"
        found = []
        for site in sites:
            calls = [move.call for move in outcome.moves if move.call.site == site]
            if any(sample.text or sample.clause != FAILED for call in calls for sample in call.samples):
                story = self._trial(run, calls) if isinstance(run, ExampleRollout) else _episode(run, site)
                parts = [[part.task, *(step.text for step in part.steps)] for part in story.fitted(room)]
                lines = [*parts[0], *(line for part in parts[1:] for line in part[1:])]
                text = clip("\n".join(filter(None, lines)), room + len(lines))
                kept = all(call.first_sample_passed or (call.repaired and len(call.samples) == 1) for call in calls)
                found.append(
                    Case(site, _brief(self._question(calls[0]), room), f"{text}\n{verdict}", kept and not failed)
                )
        return found

    def _question(self, call: GuardCall) -> Question:
        [model] = [method for method in self.program.methods("model") if method.name == call.model]
        return Question(Request(model, call.site, call.args, program=self.program))

    def _trial(self, trial: ExampleRollout, calls: Sequence[GuardCall]) -> RunText:
        texts = []
        for call in calls:
            question = self._question(call)
            turns = [f"{turn.role}: {turn.text}{turn.call or ''}" for turn in question.turns]
            if given := "\n".join([*question.facts, *turns]):
                texts.append(f"Input: {given}")
            texts += _replies(call)
        inputs = {name: _written(value) for name, value in trial.example.inputs.items()}
        unseen = [f"{name}: {text}" for name, text in inputs.items() if not any(text in shown for shown in texts)]
        return RunText(f"Task: {'; '.join(unseen)}" * bool(unseen), [StepText(*step) for step in enumerate(texts)])


def heard(run: ExampleRollout | EpisodeRollout) -> str:
    """What the customer and the tools said."""
    if isinstance(run, ExampleRollout):
        return ""
    return "\n".join([run.task.id, run.episode.opening, *(exchange.reply.text for exchange in run.episode.turns)])


def _brief(question: Question, room: int) -> str:
    tools = "; ".join(f"{tool.name} {sketch(tool.parameters)}" for tool in question.tools)
    parts = ["\n\n".join(filter(None, question.system)), f"Its tools: {tools}" * bool(tools)]
    return "\n\n".join(clip(part, room) for part in parts if part)


def _episode(attempt: EpisodeRollout, site: str) -> RunText:
    """Steps are numbered as a first error numbers them."""
    story, steps = conversation_text(read_messages(attempt.episode.messages())), []
    turns = {1 + 2 * place: exchange.turn for place, exchange in enumerate(attempt.episode.turns)}
    for step in story.steps:
        calls = [
            call for call in turns[step.position].trace.calls if call.site == site and not call.first_sample_passed
        ]
        lines = [line for call in calls for line in _replies(call)]
        steps.append(StepText(step.position, "\n".join([f"Step {step.position}:", *lines, step.text])))
    return RunText(story.task, steps)


def _replies(call: GuardCall) -> Iterator[str]:
    for sample in call.samples:
        if sample.text or sample.clause != FAILED:
            written = sample.text or ("(unreadable)" if sample.value is None else _written(sample.value))
            reply = f"Reply: {clip(written, _LONGEST_REPLY)}"
            repaired = call.repaired and sample is call.samples[-1]
            verdict = "The program stepped in" if repaired else "Rejected"
            yield reply if sample.accepted else f"{reply}\n{verdict}: {sample.reason}"


def _written(value: object) -> str:
    return value if isinstance(value, str) else dumps(to_json(value, rounded=True))
