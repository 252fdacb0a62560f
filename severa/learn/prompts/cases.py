"""Writes a rollout out for the reflector: what one call site was asked, what it replied, and how the run ended."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from severa.conversations.formats.messages import read_messages
from severa.conversations.run_text import RunText, StepText, clip, conversation_text
from severa.lang.program import Program
from severa.learn.prompts.settings import ReflectionSettings
from severa.models.prompting.language import PromptBuilder
from severa.models.prompting.schemas import sketch
from severa.rollouts.first_errors import FirstErrorFinder
from severa.rollouts.metrics import Grade, only_repaired
from severa.rollouts.records import EpisodeRollout, ExampleRollout, Rollout, is_reply, move_position
from severa.runtime.model import Request
from severa.runtime.public import dumps, to_json
from severa.runtime.trace import GuardCall
from severa.tasks.environments.interface import Environment

_LONGEST_REPLY = 600
_CHARACTERS_A_TOKEN = 4


@dataclass(frozen=True)
class ReflectionCase:
    """What the reflector is shown of one run at one call site."""

    site: str
    instructions: str
    """The program's own instructions at the site, and its tools."""
    text: str
    """The run, and the verdict on it."""
    flawless: bool
    """Whether the run was right, and the guard rejected nothing."""

    def to_json(self) -> dict[str, Any]:
        """The stored form, whose keys must not change."""
        return {"site": self.site, "brief": self.instructions, "text": self.text, "flawless": self.flawless}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> ReflectionCase:
        return ReflectionCase(stored["site"], stored["brief"], stored["text"], stored["flawless"])


@dataclass(frozen=True)
class CaseWriter:
    """Writes the cases of one program's rollouts."""

    program: Program
    settings: ReflectionSettings
    environment: Environment | None
    find_first_error: FirstErrorFinder

    def cases(self, rollout: Rollout, grade: Grade, sites: Sequence[str]) -> list[ReflectionCase]:
        """One case for each of the sites at which the model gave a reply. A server's failure teaches nothing."""
        assert isinstance(rollout, ExampleRollout | EpisodeRollout)
        failed = grade.reward < 1
        verdict = self._explain_failure(rollout, grade) if failed else "The final result was right."
        room = _CHARACTERS_A_TOKEN * self.settings.run_tokens
        cases = []
        for site in sites:
            calls = [step.call for step in rollout.steps if step.call.site == site]
            if not any(is_reply(sample) for call in calls for sample in call.samples):
                continue
            if isinstance(rollout, ExampleRollout):
                run = self._example_text(rollout, calls)
            else:
                run = _episode_text(rollout, site)
            case = ReflectionCase(
                site,
                instructions=_instructions(self._question(calls[0]), room),
                text=f"{_shortened(run, room)}\n{verdict}",
                flawless=not failed and all(map(_was_not_rejected, calls)),
            )
            cases.append(case)
        return cases

    def _explain_failure(self, rollout: ExampleRollout | EpisodeRollout, grade: Grade) -> str:
        error = self.find_first_error(rollout, failed=True, environment=self.environment)
        why = error.text(expected=self.settings.answers) if error else f"its score was {grade.score:g}"
        return f"The run went wrong. First error: {why}"

    def _question(self, call: GuardCall) -> PromptBuilder:
        """What the call's model was asked, without any advice."""
        [model] = [method for method in self.program.methods("model") if method.name == call.model]
        return PromptBuilder(Request(model, call.site, call.args, program=self.program))

    def _example_text(self, rollout: ExampleRollout, calls: Sequence[GuardCall]) -> RunText:
        """The input and the replies of each call. The task is those of the example's inputs that no call shows."""
        texts = []
        for call in calls:
            question = self._question(call)
            turns = [f"{turn.role}: {turn.text}{turn.call or ''}" for turn in question.turns]
            given = "\n".join([*question.facts, *turns])
            if given:
                texts.append(f"Input: {given}")
            texts += _replies(call)
        unseen = []
        for name, value in rollout.example.inputs.items():
            written = _as_text(value)
            if not any(written in text for text in texts):
                unseen.append(f"{name}: {written}")
        task = f"Task: {'; '.join(unseen)}" if unseen else ""
        return RunText(task, [StepText(position, text) for position, text in enumerate(texts)])


def heard_in(rollout: Rollout) -> str:
    """The task's id, and all that the customer and the tools said. Empty for an example."""
    if not isinstance(rollout, EpisodeRollout):
        return ""
    replies = [exchange.reply.text for exchange in rollout.episode.turns]
    return "\n".join([rollout.task.id, rollout.episode.opening, *replies])


def _episode_text(rollout: EpisodeRollout, site: str) -> RunText:
    """The conversation, with the site's rejected replies before each step. Steps are numbered as in a first error."""
    conversation = conversation_text(read_messages(rollout.episode.messages()))
    turns = {move_position(number): exchange.turn for number, exchange in enumerate(rollout.episode.turns)}
    steps = []
    for step in conversation.steps:
        lines = [f"Step {step.position}:"]
        for call in turns[step.position].trace.calls:
            if call.site == site and not call.first_sample_passed:
                lines += _replies(call)
        steps.append(StepText(step.position, "\n".join([*lines, step.text])))
    return RunText(conversation.task, steps)


def _shortened(run: RunText, room: int) -> str:
    """The run as one text of about `room` characters, in which every step keeps its share for as long as it can."""
    parts = run.fitted(room)
    lines = [parts[0].task]  # every part repeats it
    for part in parts:
        lines += [step.text for step in part.steps]
    return clip("\n".join(line for line in lines if line), room + len(lines))  # the line feeds are free


def _instructions(question: PromptBuilder, room: int) -> str:
    """A site's system prompt and its tools, each cut to `room` characters."""
    parts = ["\n\n".join(text for text in question.system if text)]
    if question.tools:
        tools = [f"{tool.name} {sketch(tool.parameters)}" for tool in question.tools]
        parts.append("Its tools: " + "; ".join(tools))
    return "\n\n".join(clip(part, room) for part in parts if part)


def _replies(call: GuardCall) -> Iterator[str]:
    """Each of the model's replies in a call, with the guard's objection if it had one."""
    for sample in filter(is_reply, call.samples):
        text = sample.text
        if not text:  # a callable returns a value, and no text
            text = "(unreadable)" if sample.value is None else _as_text(sample.value)
        reply = f"Reply: {clip(text, _LONGEST_REPLY)}"
        if sample.accepted:
            yield reply
        elif call.repaired and sample is call.samples[-1]:
            yield f"{reply}\nThe program stepped in: {sample.reason}"
        else:
            yield f"{reply}\nRejected: {sample.reason}"


def _was_not_rejected(call: GuardCall) -> bool:
    """Whether the first sample passed, or was only put off for a repair."""
    return call.first_sample_passed or only_repaired(call)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else dumps(to_json(value, rounded=True))
