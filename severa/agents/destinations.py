"""Decides whether a new bundle may replace an old one: only of the same agent, and only if nothing learnt is lost."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from severa.agents.bundle import (
    OWN_MODEL,
    PLAYBOOKS,
    check_destination,
    read_manifest,
    read_weights,
    written_files,
)
from severa.agents.origins import Origins, same_place
from severa.agents.outputs import check_not_used
from severa.errors import BundleError, SeveraError
from severa.lang import tree as t
from severa.lang.loader import load_text
from severa.lang.program import Program
from severa.lang.source import Source, read_text
from severa.models.numeric import Weights
from severa.models.registry import asks_language_model
from severa.proof.files import PROGRAM, is_bundle

REPLACE_HELP = "name another folder with `--out`, or pass `--replace` to discard what is there"


@dataclass(frozen=True)
class Destination:
    """A folder, and what is known beforehand of the bundle that a command will write there."""

    path: Path
    program: Program
    """The spec, or the whole program."""
    origins: Origins
    files: Mapping[str, bytes]
    """Its modules, routers and corpus."""
    weights: Weights | None
    """None if they are yet to be fitted."""
    replace: bool = False
    """Whether the user has said that whatever bundle is there may go."""
    has_data_of: Callable[[Path, Mapping[str, Any]], bool] | None = None
    """If there is to be a fit: whether its data is that of the bundle in a folder, given that bundle's manifest."""

    @property
    def workspace(self) -> Path:
        """The folder for the checkpoints of its training."""
        return self.path.parent / f"{self.path.name}.training"

    def check(self, inputs: Iterable[Path | None] = (), *, retrains: bool = False, reprunes: bool = False) -> None:
        """Refuse to replace an input, another agent, or what was learnt. It is for before the work, and again after.

        `retrains` and `reprunes` say that the command repeats the one that trained or pruned the bundle that is there.
        """
        check_destination(self.path)
        check_not_used([*written_files(self.path), self.workspace], inputs)
        if self.replace or not is_bundle(self.path):
            return
        manifest = read_manifest(self.path)
        if other_agent := self._other_agent(manifest):
            raise BundleError(f"{self.path} holds a different agent: {other_agent}\n  help: {REPLACE_HELP}")
        lost = [*self._lost_edits(manifest), *self._lost_fit(manifest), *self._lost_routers(manifest)]
        if not retrains:
            lost += self.trained()
        if not reprunes and OWN_MODEL in manifest["models"].values():
            lost.append("a pruned model")
        if lost:
            raise BundleError(f"{self.path} holds what would be lost: {'; '.join(lost)}\n  help: {REPLACE_HELP}")

    def trained(self) -> list[str]:
        """Name what training has left in the bundle that is there, unless the user has given it up."""
        if self.replace or not is_bundle(self.path):
            return []
        manifest = read_manifest(self.path)
        held = {"tuned adapters": manifest.get("adapters"), "a playbook": PLAYBOOKS in manifest["files"]}
        return [name for name, present in held.items() if present]

    def _other_agent(self, manifest: Mapping[str, Any]) -> str | None:
        """Describe the agent that is there, if it is another than the one to be written.

        An agent is known by its name and its spec's file, so that the spec can be edited. If that file is gone or was
        not recorded, the old program must state the new spec exactly.
        """
        assert self.program.agent is not None
        name = manifest.get("agent")
        spec = Origins.read(manifest, self.path).spec
        if spec and self.origins.spec and os.path.isfile(spec):  # noqa: PTH113 (never raises)
            same = name == self.program.agent.name and same_place(spec, self.origins.spec)
            return None if same else f"`{name}`, from {os.path.relpath(spec)}"
        return None if self._states_the_spec() else f"`{name}`, from another spec or an earlier form of this one"

    def _states_the_spec(self) -> bool:
        """Whether the old program holds every declaration of the new spec."""
        try:
            old = load_text(Source(PROGRAM, read_text(self.path / PROGRAM)))
        except SeveraError:
            return False
        return set(map(_as_in_spec, self.program.written)) <= set(map(_as_in_spec, old))

    def _lost_edits(self, manifest: Mapping[str, Any]) -> Iterator[str]:
        """Name the files that the user changed or added, and that the new bundle would not have as they are."""
        for name in dict.fromkeys([*manifest["files"], *self.files]):
            if not (self.path / name).is_file():
                continue
            found = (self.path / name).read_bytes()
            is_edited = _sha256(found) != manifest["files"].get(name)
            if is_edited and found != self.files.get(name):
                yield f"your changes to {name}"

    def _lost_fit(self, manifest: Mapping[str, Any]) -> Iterator[str]:
        """Name the old weights, or a formula with its constants in its text, unless they are kept or refitted."""
        old = read_weights(self.path)
        if old == self.weights or not (old or self._has_formula(manifest)):
            return
        if self.has_data_of is None:
            yield "fitted weights" if old else "a fitted formula"
        elif not self.has_data_of(self.path, manifest):
            data = Origins.read(manifest, self.path).data
            source = f"{os.path.relpath(data)} as it was then" if data else "data that is not known to be this"
            subject = "weights that were" if old else "a formula that was"
            yield f"{subject} fitted to {source}"

    def _has_formula(self, manifest: Mapping[str, Any]) -> bool:
        """Whether a search wrote the old agent, which asks no language model, to fit examples."""
        assert self.program.agent is not None
        match manifest.get("scores"):
            case {"validation": {"loss_name": loss}} if loss != "task":
                return self.program.agent.body is None and not asks_language_model(self.program)
        return False

    def _lost_routers(self, manifest: Mapping[str, Any]) -> Iterator[str]:
        """Name the routers that the new bundle has neither from the same file nor with the same settings."""
        kept = {_sha256(data) for name, data in self.files.items() if name.endswith(".toml")}
        for name, sha256 in manifest["files"].items():
            if name.endswith("/router.toml") and name not in self.files and sha256 not in kept:
                yield f"the router {name}"


def _as_in_spec(declaration: t.Declaration) -> t.Declaration:
    """Return a declaration without what a search adds to it."""
    if isinstance(declaration, t.Method) and declaration.has("agent"):
        return replace(declaration, body=None, attributes=(), doc="")
    return declaration


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
