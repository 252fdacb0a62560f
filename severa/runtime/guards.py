"""The sampling loop: the run-time half of `severa.lang.guards.expand`, and the seam to models."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from severa.errors import ModelError
from severa.lang import guards
from severa.lang import tree as t
from severa.lang.program import Program
from severa.runtime.boundary import Boundary, Mismatch
from severa.runtime.clauses import Check
from severa.runtime.history import shown
from severa.runtime.state import State
from severa.runtime.trace import FAILED, IN_MEMORY, MALFORMED, NO_USAGE, GuardCall, Route, Sample, Trace, Usage
from severa.runtime.values import Undecided


@dataclass(frozen=True)
class Request:
    """One call of a model method."""

    model: t.Method
    site: str
    args: tuple[Any, ...]
    rejected: tuple[Sample, ...] = ()
    """This guard call's samples so far."""
    program: Program | None = None
    """Where the model's datatypes are declared."""
    repeat: int = 0
    """How many earlier guard calls in this run gave the model the same arguments. Each wants a sample of its own."""
    framing: object = None
    """What the agent's caller adds to the prompt. Guards never set or read it: see `models.prompting.framing`."""


@dataclass(frozen=True)
class Reply:
    """What a model returns when it has more to say than a value."""

    value: object = None
    text: str = ""
    usage: Usage = NO_USAGE
    failure: str = ""
    """Why there is no value."""
    final: bool = False
    """Whether asking again would only fail in the same way."""
    malformed: bool = False
    """Whether the failure is in what the model wrote, and not in the call."""
    later: tuple[object, ...] = ()
    """Further actions that were proposed with this one. A conversation offers them at its next steps."""
    queued: bool = False
    reasoning: str = ""
    """What the model thought before it answered. It goes into the trace, and nowhere else."""
    route: Route | None = None
    tokens: Any = field(default=None, repr=False, compare=False, metadata=IN_MEMORY)
    """What training needs of this reply, such as a `TokenSequence`. The guard copies it to the sample, unread."""


class Model(Protocol):
    @property
    def deterministic(self) -> bool:
        """Whether it would give the same sample again, and so is asked only once."""

    def sample(self, request: Request) -> object:
        """A `Reply`, a value or its JSON form. A `ModelError` ends the run; any other exception is a failed sample."""


Assessor = Callable[[GuardCall, Trace], float | None]
"""The chance that a call's `output` is right, or None for no opinion. It can only choose between two proved paths."""


class Guard:
    def __init__(self, boundary: Boundary, guard: t.Method, model: t.Method, ensures: Sequence[Check]) -> None:
        self.boundary, self.guard, self.model, self.ensures = boundary, guard, model, ensures
        self.samples = guards.samples(guard)
        self.threshold = guards.threshold(guard)

    def __call__(
        self,
        state: State,
        depth: int,
        site: str,
        params: tuple[Any, ...],
        args: tuple[Any, ...],
        defaults: tuple[Any, ...],
        fallback: Callable[..., tuple[Any, ...]],
    ) -> tuple[Any, ...]:
        model = state.models.get(self.model.name)
        if model is None:
            name = self.model.name
            raise ModelError(
                f"no model was given for `{name}`\n"
                f'  help: pass `--model {name}=MODEL` or, from Python, `models={{"{name}": ...}}`'
            )
        call = GuardCall(site, self.guard.name, self.model.name, self._shown(args))
        state.trace.calls.append(call)
        seen, asked = defaults, (self.model.name, args)
        repeat = state.memo[asked] = state.memo.get(asked, -1) + 1
        for _ in range(1 if model.deterministic else self.samples):
            given = self._shown(args)  # afresh, in case the model changes what it is given
            with state.waiting():
                reply = ask(model, Request(self.model, site, given, tuple(call.samples), self.boundary.program, repeat))
            decoded, clause, reason = self._decode(reply)
            value = None
            if decoded is not None:
                seen, value = decoded, encode_results(self.boundary, decoded, self.model)
                clause, reason, call.repaired = self._objection(state, depth, (*params, *decoded))
            said = reply.text, reply.usage, reply.queued, reply.reasoning, reply.route, reply.tokens
            call.samples.append(Sample(value, not clause, clause, reason, *said))
            if not clause or call.repaired or reply.final:
                break
        if not clause:
            results, call.output = seen, value
        else:
            call.fell_back = True
            results = self._fall_back(state, fallback, seen, defaults)
            call.output = encode_results(self.boundary, results, self.guard)
        if state.assessor and seen is not defaults and self._abstains(state, state.assessor, call):
            call.withheld, call.abstained, call.fell_back, call.repaired = call.output, True, True, False
            results = fallback(*defaults)
            call.output = encode_results(self.boundary, results, self.guard)
        return results

    def _abstains(self, state: State, assessor: Assessor, call: GuardCall) -> bool:
        """A confidence that cannot be had counts as too low."""
        try:
            with state.waiting():
                said = assessor(call, state.trace)
            if (confidence := None if said is None else float(said)) is not None and not 0 <= confidence <= 1:
                raise ValueError(f"{confidence} is not from 0 to 1")
        except ModelError:
            raise
        except (Exception, SystemExit) as error:
            confidence = None
            state.trace.note(f"the confidence at {call.site} could not be estimated: {describe_error(error)}")
        call.confidence = confidence
        return self.threshold is not None and (confidence is None or confidence < float(self.threshold))

    def _shown(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        pairs = zip(args, self.model.params, strict=True)
        return tuple([shown(arg) or self.boundary.encode(arg, param.type) for arg, param in pairs])

    def _decode(self, reply: Reply) -> tuple[tuple[Any, ...] | None, str, str]:
        if reply.failure:
            return None, MALFORMED if reply.malformed else FAILED, reply.failure
        try:
            return decode_results(self.boundary, reply.value, self.model), "", ""
        except Mismatch as error:
            return None, MALFORMED, str(error)

    def _objection(self, state: State, depth: int, args: tuple[Any, ...]) -> tuple[str, str, bool]:
        """The first clause that is not known to hold: its id, the reason, and whether it asks for repair."""
        for check in self.ensures:
            try:
                if not check.holds(state, depth, args):
                    return check.id, check.reason, check.repair
            except Undecided as why:
                return check.id, f"{check.reason} (it could not be checked, because {why})", False
        return "", "", False

    def _fall_back(
        self, state: State, fallback: Callable[..., tuple[Any, ...]], seen: tuple[Any, ...], defaults: tuple[Any, ...]
    ) -> tuple[Any, ...]:
        """A fallback is proved for any sample, so it can be spared one on which it would never finish."""
        if seen is not defaults:
            with suppress(Undecided), state.budget():
                return fallback(*seen)
            state.trace.note(
                f"the fallback of `{self.guard.name}` could not finish on its sample, and took the default"
            )
        return fallback(*defaults)


def ask(model: Model, request: Request) -> Reply:
    try:
        answer = model.sample(request)
    except ModelError:
        raise
    except (Exception, SystemExit) as error:
        return Reply(failure=f"the call raised {describe_error(error)}")
    return answer if type(answer) is Reply else Reply(answer)


def describe_error(error: BaseException) -> str:
    try:
        text = " ".join(str(error)[:300].encode(errors="replace").decode().split())
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def encode_all(boundary: Boundary, values: Sequence[Any], binders: Sequence[t.Binder]) -> tuple[Any, ...]:
    return tuple([boundary.encode(value, binder.type) for value, binder in zip(values, binders, strict=True)])


def encode_results(boundary: Boundary, results: Sequence[Any], routine: t.Routine) -> Any:
    """One result as itself, several as a tuple."""
    encoded = encode_all(boundary, results, routine.results)
    return encoded[0] if len(encoded) == 1 else encoded


def decode_results(boundary: Boundary, answer: Any, routine: t.Routine) -> tuple[Any, ...]:
    """One result is given as itself; several as an array, or as an object with their names. Raises `Mismatch`."""
    results = routine.results
    if len(results) < 2:
        return tuple(boundary.decode(answer, result.type) for result in results)
    try:
        parts = [answer.get(r.name) for r in results] if isinstance(answer, Mapping) else answer
        parts = list(parts) if isinstance(parts, list | tuple) and len(parts) == len(results) else []
    except Exception:  # from the methods of a foreign object
        parts = []
    if len(parts) != len(results):
        raise Mismatch(f"expected an object with the fields {', '.join(f'`{r.name}`' for r in results)}")
    return tuple(boundary.decode(part, r.type, r.name) for part, r in zip(parts, results, strict=True))
