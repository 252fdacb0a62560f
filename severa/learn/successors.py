"""The bundle that training or pruning makes of an agent: the same program and proof, with what was learnt."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from severa.agents.agent import Agent
from severa.agents.bundle import HISTORY, as_json, holds_rows, write_bundle
from severa.agents.destinations import Destination
from severa.agents.origins import Origins
from severa.proof.files import PROGRAM
from severa.tasks.bundled import companions, copy_notes, origins_of
from severa.tasks.environments.interface import Environment
from severa.tasks.examples import Split, data_file
from severa.tasks.inputs import row_inputs


@dataclass(frozen=True)
class Successor:
    """A bundle that is yet to be written, of an agent that has learnt from `material`."""

    destination: Destination
    agent: Agent
    material: Split | Environment
    environment: str | None

    @classmethod
    def plan(
        cls,
        out: Path,
        place: Path,
        agent: Agent,
        material: Split | Environment,
        environment: str | None,
        data: Path | None,
        *,
        replace: bool,
        traces: Iterable[Path] = (),
    ) -> Successor:
        """`place` is where the agent was opened from, and `data` and `traces` are what the user named to learn from."""
        sources = [*_named(agent).values(), environment or ""]
        file = (data or data_file(agent.program)) if isinstance(material, Split) else data
        rows = [*row_inputs(agent.program, agent.folder, file, environment), *traces]
        origins = _origins(place, agent, rows, sources)
        files = companions(agent.program, agent.folder, (), sources)
        return cls(
            Destination(out, agent.program, origins, files, agent.weights, replace), agent, material, environment
        )

    def write(
        self, history: Mapping[str, Any], models: Mapping[str, str], progress: Callable[[str], None], **parts: Any
    ) -> None:
        """Write it, with these `models` in place of the agent's own. `parts` are for `write_bundle`."""
        agent, named, origins = self.agent, _named(self.agent) | {**models}, self.destination.origins
        test = self.material.test if isinstance(self.material, Split) else []
        files = companions(agent.program, agent.folder, test, [*named.values(), self.environment or ""])
        files[HISTORY] = as_json(history)
        parts |= {"weights": agent.weights, "models": named, "files": files, "origins": origins}
        write_bundle(self.destination.path, agent.bundle.proof, **parts)
        for note in copy_notes({name: origins.made_from[name][0] for name in origins.copies}):
            progress(note)


def default_destination(agent: Path, suffix: str) -> Path:
    whole = agent.absolute()
    return Path("out") / f"{whole.parent.name if whole.name == PROGRAM else whole.stem}-{suffix}"


def _named(agent: Agent) -> dict[str, str]:
    return {name: source for name, source in agent.sources.items() if isinstance(source, str)}


def _origins(place: Path, agent: Agent, rows: Iterable[Path], sources: Iterable[str]) -> Origins:
    """A bundle hands on its own origins, and no file becomes more readable than it was there."""
    found = origins_of(agent.program, agent.folder, place / PROGRAM if place.is_dir() else place, rows, sources)
    if not agent.manifest:
        return found
    earlier, made_from = Origins.read(agent.manifest, agent.folder), dict(found.made_from)
    for name in agent.manifest["files"]:
        made_from[name] = [*made_from.get(name, ()), agent.folder / name]
    originals = {agent.folder / name: original for name, original in earlier.copies.items()}
    copies = {name: originals.get(path, path) for name, path in found.copies.items()}
    held = [agent.folder / name for name in agent.manifest["files"] if holds_rows(name)]
    return replace(earlier, copies=copies, made_from=made_from, rows=[*found.rows, *held])
