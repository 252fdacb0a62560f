"""Joins an untrusted candidate to the user's spec. It may add declarations and the agent's body, and nothing else."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from severa.lang import tree as t
from severa.lang.printer import show
from severa.lang.program import Program
from severa.lang.source import Diagnostic, Source, SourceError, Span
from severa.lang.walk import walk, walk_all
from severa.proof.admission import is_trusted

# The attributes that only a spec may use, and those that a candidate may add to the spec's agent.
_SPEC_ONLY = ("extern", "axiom", "model", "text")
_CANDIDATE_MAY_ADD = ("guard", "samples", "abstain")


def join_candidate(
    spec: Program, candidate: Sequence[t.Declaration], start: Span, includes: Mapping[Source, t.Include] | None = None
) -> tuple[t.Declaration, ...]:
    """The spec's declarations, the candidate's new ones, then the spec's agent with the candidate's body.

    A declaration that repeats the spec's exactly is dropped, so a complete program can be checked against its spec.
    `start` is where to point if the candidate has no agent, and `includes` tells which of its lines brought in each
    other file. Raises `SourceError`.
    """
    # Sort the declarations. `wanted` is the spec's agent, and `given` the candidate's.
    [wanted] = [d for d in spec.written if isinstance(d, t.Method) and d.has("agent")]
    kept = [d for d in spec.written if d is not wanted]
    given = next((d for d in candidate if isinstance(d, t.Method) and d.name == wanted.name), None)
    # A candidate cannot read files, so its copy of a `{:text}` constant has no value.
    unloaded = [replace(d, body=None) for d in kept if isinstance(d, t.Function) and d.has("text")]
    repeats = {*kept, *unloaded}
    added = [d for d in candidate if d not in repeats and d is not given]

    # Refuse whatever would add to what is trusted, or change what the spec means.
    errors = [error for d in added for error in _addition_errors(spec, d)]
    errors += _captured_patterns(spec, added)
    errors = _at_includes(errors, includes or {})
    if given is None or given.body is None:
        raise SourceError([*errors, _missing_body(wanted, given.span if given else start)])
    errors += _agent_changes(wanted, given)
    if errors:
        raise SourceError(errors)

    # The signature and the clauses are the spec's own nodes, whatever the candidate wrote.
    new_attributes = [attribute for attribute in given.attributes if not wanted.has(attribute.name)]
    agent = replace(
        wanted,
        attributes=(*wanted.attributes, *new_attributes),
        body=given.body,
        decreases=given.decreases or wanted.decreases,
        span=given.span,
    )
    errors = [error for d in (*added, agent) for error in _dropped_abstentions(spec, d)]
    if errors:
        raise SourceError(errors)
    return (*kept, *added, agent)


def _missing_body(wanted: t.Method, place: Span) -> Diagnostic:
    """The error for a candidate with no body for the agent. Its help gives the signature to copy."""
    bare = replace(wanted, attributes=(t.Attribute("agent"),), requires=(), ensures=(), body=None, doc="")
    message = f"the candidate has no body for `{wanted.name}`"
    return Diagnostic("no-agent", message, place, f"write `{show(bare)}` and a body")


def marks_for(spec: Program, model: str) -> list[t.Attribute]:
    """The spec's `{:abstain}` on the guards that ask this model, or that have no body yet and so may."""
    guards = [guard for guard in spec.methods("guard") if guard.body is None or model in spec.calls[guard.name]]
    return [attribute for guard in guards for attribute in guard.attributes if attribute.name == "abstain"]


def _dropped_abstentions(spec: Program, d: t.Declaration) -> Iterator[Diagnostic]:
    """Errors for a new guard that asks a model without the `{:abstain}` that the spec's guards of it have.

    It would release the answers that those withhold.
    """
    if not d.has("guard"):
        return
    # The candidate is not checked yet, so any use of a model's name counts as a call.
    called = {node.name for node in walk(d) if isinstance(node, t.Name | t.FunctionCall | t.Invoke)}
    for model in spec.methods("model"):
        if model.name not in called:
            continue
        marks = marks_for(spec, model.name)
        if marks and set(marks).isdisjoint(d.attributes):
            message = f"`{d.name}` asks `{model.name}` without the spec's `{{:abstain}}`"
            help = "copy that mark to this guard, or call the spec's guard"
            yield Diagnostic("changes-spec", message, d.span, help, ((marks[0].span, "the spec's mark"),))


def _addition_errors(spec: Program, d: t.Declaration) -> Iterator[Diagnostic]:
    """A new declaration may neither add to what is trusted, nor take a name that the spec has."""
    if is_trusted(d) or any(map(d.has, _SPEC_ONLY)):
        help = "only the spec may declare externs, axioms, models and text files; give it a body that Dafny can prove"
        yield Diagnostic("adds-trust", f"the candidate asks for `{d.name}` to be believed without proof", d.span, help)
    elif d.has("agent"):
        yield Diagnostic("agent", f"the spec's agent is not `{d.name}`", d.span, "use the spec's name for it, once")
    named: list[t.Declaration | t.Constructor] = [d]
    if isinstance(d, t.Datatype):
        named += d.constructors
    for node in named:
        if node.name in spec.global_names and not d.has("agent"):
            help = "use it, or choose another name"
            yield Diagnostic("redefines", f"the spec already has a `{node.name}`", node.span, help)


def _captured_patterns(spec: Program, added: Sequence[t.Declaration]) -> Iterator[Diagnostic]:
    """Errors for each new constructor that has the name of a variable in one of the spec's patterns.

    `case other => ...` matches everything, but only until some constructor is called `other`.
    """
    patterns: list[t.Pattern] = []
    for node in walk_all(spec.written):
        if isinstance(node, t.Case):
            patterns += node.patterns
        elif isinstance(node, t.Shape):
            patterns += node.parts
    binders = [pattern for pattern in patterns if isinstance(pattern, t.Binder)]
    variables = {binder.name: binder for binder in binders if binder.name not in spec.global_names}

    new_datatypes = [d for d in added if isinstance(d, t.Datatype)]
    new_constructors = [constructor for datatype in new_datatypes for constructor in datatype.constructors]
    for constructor in new_constructors:
        if variable := variables.get(constructor.name):
            message = f"the spec has a variable `{constructor.name}` in a pattern"
            related = ((variable.span, "here"),)
            yield Diagnostic("redefines", message, constructor.span, "give the constructor another name", related)


def _at_includes(errors: Sequence[Diagnostic], includes: Mapping[Source, t.Include]) -> list[Diagnostic]:
    """Keep only the first error in each included file, and move it to the `include`, which its author can change."""
    found: dict[object, Diagnostic] = {}
    for error in errors:
        if include := includes.get(error.span.source):
            help = "do without this file; only the spec may include one that has externs or axioms"
            error = replace(error, span=include.span, help=help, related=((error.span, "declared here"),))
        found.setdefault(include or error, error)
    return list(found.values())


def _agent_changes(wanted: t.Method, given: t.Method) -> Iterator[Diagnostic]:
    """Errors for whatever the candidate's agent says that the spec's does not, so that no reader of it is misled."""
    original = ((wanted.span, "the spec's agent"),)
    same_formals = given.params == wanted.params and given.results == wanted.results
    if not same_formals or given.type_params != wanted.type_params or given.ghost:
        message = "the agent's signature differs from the spec's"
        yield Diagnostic("changes-spec", message, given.span, "copy it exactly", original)

    for attribute in given.attributes:
        may_add = attribute.name in _CANDIDATE_MAY_ADD and not wanted.has(attribute.name)
        if attribute not in wanted.attributes and not may_add:
            message = f"the spec's agent does not have this `{{:{attribute.name}}}`"
            yield Diagnostic("changes-spec", message, attribute.span, "remove it", original)

    for keyword, copies, originals in (
        ("requires", given.requires, wanted.requires),
        ("ensures", given.ensures, wanted.ensures),
    ):
        for clause in copies:
            if not any(_repeats(clause, stated) for stated in originals):
                help = "leave the agent's clauses out: the spec's always apply"
                yield Diagnostic("changes-spec", f"this `{keyword}` is not the spec's", clause.span, help, original)

    repeated = [clause.condition for clause in given.ensures]
    for clause in wanted.ensures:
        if repeated and clause.condition not in repeated:
            help = "repeat all of the spec's `ensures`, or none"
            dropped = ((clause.span, "this one"),)
            yield Diagnostic("changes-spec", "the agent drops a clause of the spec", given.span, help, dropped)


def _repeats(copy: t.Clause, original: t.Clause) -> bool:
    """Whether a clause is the spec's, with or without its attributes."""
    return copy.condition == original.condition and set(copy.attributes) <= set(original.attributes)
