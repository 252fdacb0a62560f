"""The bundle that training or pruning makes of an agent: the same program and proof, with what was learnt."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent
from severa.agents.bundle import HISTORY, holds_rows, json_bytes, write_bundle
from severa.agents.destinations import Destination
from severa.agents.origins import Origins
from severa.progress import log
from severa.proof.files import PROGRAM
from severa.tasks.bundled import companion_files, copy_notes, origins_of
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Split, data_file
from severa.tasks.inputs import row_inputs
from severa.text import labelled_lines


@dataclass(frozen=True)
class SuccessorBundle:
    """A bundle that is yet to be written, of an agent that has learnt from `material`.

    It is planned before the work starts, so that a destination that cannot be used is refused early.
    """

    destination: Destination
    agent: Agent
    material: Split | Environment
    environment: str | None
    """The environment's name, if the material is one."""

    @classmethod
    def plan(
        cls,
        out: Path,
        agent_path: Path,
        agent: Agent,
        material: Split | Environment,
        environment: str | None,
        data: Path | None,
        *,
        replace: bool,
        traces: Iterable[Path] = (),
    ) -> SuccessorBundle:
        """Plan a bundle in `out`. `data` and `traces` are the files that the user named to learn from."""
        sources = [*named_models(agent).values(), environment or ""]
        if isinstance(material, Split):
            data = data or data_file(agent.program)
        rows = [*row_inputs(agent.program, agent.folder, data, environment), *traces]
        origins = _origins(agent_path, agent, rows, sources)
        files = companion_files(agent.program, agent.folder, (), sources)
        destination = Destination(out, agent.program, origins, files, agent.weights, replace)
        return cls(destination, agent, material, environment)

    def write(self, history: Mapping[str, Any], models: Mapping[str, str], **parts: Any) -> None:
        """Write the bundle, with these `models` in place of the agent's own. `parts` are passed to `write_bundle`."""
        agent = self.agent
        origins = self.destination.origins
        all_models = named_models(agent) | dict(models)
        test_rows = self.material.test if isinstance(self.material, Split) else []
        files = companion_files(agent.program, agent.folder, test_rows, [*all_models.values(), self.environment or ""])
        files[HISTORY] = json_bytes(history)
        write_bundle(
            self.destination.path,
            agent.bundle.proof,
            weights=agent.weights,
            models=all_models,
            files=files,
            origins=origins,
            **parts,
        )
        for note in copy_notes({name: origins.made_from[name][0] for name in origins.copies}):
            log.info(note)


def default_destination(agent_path: Path, suffix: str) -> Path:
    """Where the new bundle goes if the user does not say: `out/NAME-SUFFIX`."""
    whole = agent_path.absolute()
    name = whole.parent.name if whole.name == PROGRAM else whole.stem
    return Path("out") / f"{name}-{suffix}"


def describe_successor(path: Path, rows: Iterable[tuple[str, str]]) -> str:
    """Say that a bundle was written, above a table of labels and texts."""
    table = labelled_lines(((f"  {label} ", text) for label, text in rows), width=14)
    return f"Written to {path}, with the same proof\n{table}"


def named_models(agent: Agent) -> dict[str, str]:
    """The agent's models that were given as MODEL strings. A Python object cannot be recorded."""
    return {name: source for name, source in agent.sources.items() if isinstance(source, str)}


def _origins(agent_path: Path, agent: Agent, rows: Iterable[Path], sources: Iterable[str]) -> Origins:
    """Where the new bundle's files come from. A bundle hands on its own origins, so none becomes more readable."""
    program_file = agent_path / PROGRAM if agent_path.is_dir() else agent_path
    direct = origins_of(agent.program, agent.folder, program_file, rows, sources)
    if not agent.manifest:
        return direct
    inherited = Origins.read(agent.manifest, agent.folder)
    # Each file of the new bundle is also made from the old bundle's file of that name.
    made_from = dict(direct.made_from)
    for name in agent.manifest["files"]:
        made_from[name] = [*made_from.get(name, ()), agent.folder / name]
    # A copy of one of the old bundle's copies is recorded as a copy of the first original.
    originals = {agent.folder / name: original for name, original in inherited.copies.items()}
    copies = {name: originals.get(path, path) for name, path in direct.copies.items()}
    bundled_rows = [agent.folder / name for name in agent.manifest["files"] if holds_rows(name)]
    return replace(inherited, copies=copies, made_from=made_from, rows=[*direct.rows, *bundled_rows])
