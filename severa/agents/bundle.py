"""Reads and writes bundles: folders with a proved program and all that is needed to run it.

docs/reference/files.md gives the format.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from severa.agents.origins import Origins
from severa.agents.playbook_file import playbooks_from_json, playbooks_to_json
from severa.errors import BundleError, NotProvedError, UsageError
from severa.files import atomic_folder, restrict
from severa.lang.program import Program
from severa.lang.source import Source, decode_text, read_text
from severa.models.local.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Adapter, Adapters
from severa.models.numeric import Weights
from severa.models.prompting.playbooks import Playbooks
from severa.models.routing import ROUTER
from severa.proof.admission import trusted_list
from severa.proof.files import MANIFEST, PROGRAM, SPEC
from severa.proof.verdicts import Proved, from_record
from severa.runtime.sites import CallSites
from severa.version import __version__

BUNDLE_FORMAT = 3
"""The latest format. Format 2 added adapters, and 3 playbooks.

A bundle gets the lowest that will do, so an earlier severa refuses it only if it would ignore a part of it.
"""
HISTORY_FORMAT = 1

WEIGHTS = "weights.json"
PLAYBOOKS = "playbooks.json"
HISTORY = "history.json"
TEST_ROWS = "test.jsonl"
BANK = "experience.db"
MODEL_FOLDER = "model"
OWN_MODEL = f"hf:./{MODEL_FOLDER}"
"""How a manifest names the model inside its bundle. Once read it is a whole path, which another bundle can name too."""


@dataclass(frozen=True)
class Bundle:
    """A proved program, with all that was learnt for it."""

    proof: Proved
    weights: Weights
    manifest: dict[str, Any]
    adapters: Adapters = field(default_factory=dict)
    playbooks: Playbooks = field(default_factory=dict)

    @property
    def program(self) -> Program:
        return self.proof.program


def written_files(folder: Path) -> list[Path]:
    """Return the files, present or not, that writing a bundle in this folder replaces or removes."""
    names = [MANIFEST, PROGRAM, WEIGHTS, PLAYBOOKS, HISTORY, TEST_ROWS]
    with suppress(UsageError):  # a manifest that is missing or damaged lists nothing
        names += read_manifest(folder)["files"]
    return [folder / name for name in dict.fromkeys(names)]


def bundle_contents(folder: Path) -> list[Path]:
    """Return the files and folders, present or not, that opening the bundle in this folder reads."""
    return [*written_files(folder), *(folder / name for name in (SPEC, BANK, MODEL_FOLDER, "adapters", "routers"))]


def holds_rows(name: str) -> bool:
    """Whether a bundle's file of this name holds rows of the data, or may have learnt them by heart."""
    return name in (TEST_ROWS, HISTORY, PLAYBOOKS) or name.startswith("adapters/")


def read_bundle(path: Path) -> Bundle:
    """Open a bundle without Dafny. Its program must be the one that its manifest says was proved."""
    manifest = read_manifest(path)
    proof = from_record(Source(str(path / PROGRAM), read_text(path / PROGRAM)), manifest["proof"])
    if WEIGHTS in manifest["files"] and not (path / WEIGHTS).exists():
        raise BundleError(f"{path} has lost its {WEIGHTS}")
    manifest["models"] = {name: _absolute_source(source, path) for name, source in manifest["models"].items()}
    adapters = read_adapters(path, manifest)
    playbooks = read_playbooks(path, manifest, proof.program)
    return Bundle(proof, read_weights(path), manifest, adapters, playbooks)


def read_manifest(path: Path) -> dict[str, Any]:
    """Read the manifest of the bundle at `path`. Raises `BundleError` if it is damaged, or of a later format."""
    manifest = _read_object(path / MANIFEST)
    format = manifest.get("format")
    if type(format) is int and format > BUNDLE_FORMAT:
        raise BundleError(f"{path} is a bundle of format {format}, from a later severa\n  help: upgrade severa")
    tables = [manifest.get(key) for key in ("proof", "files", "models")]
    if format not in range(1, BUNDLE_FORMAT + 1) or not all(isinstance(table, dict) for table in tables):
        raise BundleError(f"{path / MANIFEST} is not the manifest of a bundle, or is damaged")
    return manifest


def read_weights(folder: Path) -> Weights:
    """Read the fitted weights, if there are any. Any weights are safe, so they are not held to their hash."""
    return _read_object(folder / WEIGHTS) if (folder / WEIGHTS).exists() else {}


def read_history(path: Path, manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Read the bundle's history, or return a blank one."""
    if HISTORY not in manifest.get("files", ()) or not (path / HISTORY).exists():
        return {"format": HISTORY_FORMAT}
    history = _read_object(path / HISTORY)
    if not isinstance(history.get("training", []), list):
        raise BundleError(f"{path / HISTORY} is damaged: its `training` should be a list")
    return history


def read_adapters(path: Path, manifest: Mapping[str, Any]) -> Adapters:
    """Find the tuned adapter of each call site that has one. Their weights are not loaded here."""
    damaged = BundleError(f"{path / MANIFEST} is damaged: its `adapters` cannot be read")
    table = manifest.get("adapters", {})
    if not isinstance(table, dict):
        raise damaged
    adapters = {}
    for site, entry in table.items():
        match entry:
            # The folder's name comes from the manifest, so it is held to a form that cannot lead out of the bundle.
            case {"model": str(model), "base": str(base), "folder": str(name)} if re.fullmatch(r"adapters/\w+", name):
                adapters[site] = Adapter(model, _absolute_source(base, path), (path / name).absolute())
            case _:
                raise damaged
        # Without these files peft would look for a pickle, or on the hub.
        for file in (ADAPTER_WEIGHTS, ADAPTER_CONFIG):
            if not (path / name / file).is_file():
                raise BundleError(f"{path} has lost its {name}/{file}")
    return adapters


def read_playbooks(path: Path, manifest: Mapping[str, Any], program: Program) -> Playbooks:
    """Read the advice for each call site. Any advice is safe, so it is not held to its hash."""
    if PLAYBOOKS not in manifest["files"]:
        return {}
    if not (path / PLAYBOOKS).is_file():
        raise BundleError(f"{path} has lost its {PLAYBOOKS}\n  help: to go without advice, keep it with no `sites`")
    sites = []
    if program.agent:
        reached = CallSites(program).under(program.agent.name, site=program.agent.name)
        sites = [site for site, _, model in reached if model.setting("model") == "llm"]
    return playbooks_from_json(_read_object(path / PLAYBOOKS), sites, str(path / PLAYBOOKS))


def check_destination(path: Path) -> None:
    """Refuse, before any work is done, a place where a bundle could not go or would displace something else."""
    try:
        path = path.resolve()
        if path.is_dir() and any(path.iterdir()):
            if not (path / MANIFEST).is_file():
                raise BundleError(f"{path} holds files and is not a bundle\n  help: name a new folder with `--out`")
            read_manifest(path)
        above = next(folder for folder in path.parents if folder.exists())
        nearest = path if path.exists() else above
        if not nearest.is_dir():
            raise BundleError(f"{nearest} is a file, and a bundle is a folder")
        # The new bundle is drafted beside the old one, so it is the folder above that must be writable.
        if not os.access(above, os.W_OK | os.X_OK):
            raise BundleError(f"cannot write a bundle in {above}: permission denied")
        if Path.cwd().is_relative_to(path):
            raise BundleError(f"{path} would be replaced while it is the current folder\n  help: name another")
    except (OSError, ValueError, RuntimeError, StopIteration) as error:
        raise BundleError(f"cannot write a bundle at {path}: {getattr(error, 'strerror', None) or error}") from None


def write_bundle(
    path: Path,
    proof: Proved,
    *,
    weights: Weights,
    models: Mapping[str, str],
    scores: Mapping[str, Any],
    files: Mapping[str, bytes],
    adapters: Adapters | None = None,
    playbooks: Playbooks | None = None,
    model: Path | None = None,
    origins: Origins | None = None,
) -> None:
    """Write a bundle, or replace one whole. Files that the user added to the old one are carried over.

    `models` are the MODEL strings to record, and `files` any further contents, by name. The folder `model` is moved in,
    to be the bundle's `OWN_MODEL`. Whether the old bundle may go is for the caller to settle, with a `Destination`.
    """
    from severa.models.routing.packing import packed_name

    if not isinstance(proof, Proved) or proof.program.agent is None or proof.program.agent.body is None:
        raise NotProvedError("only a proved agent can be written as a bundle")
    text, proof_record = proof.stored()
    contents = {**files, PROGRAM: text.encode(), WEIGHTS: json_bytes(weights)}
    check_destination(path)
    origins = origins or Origins()

    own_model = _absolute_source(OWN_MODEL, path)

    def relative(source: str) -> str:
        return OWN_MODEL if source == own_model else source

    format = 1  # the lowest that will do: see `BUNDLE_FORMAT`
    adapter_table = {}
    for site, adapter in (adapters or {}).items():
        format = 2
        entry = adapter.to_json() | {"base": relative(adapter.base)}
        adapter_table[site] = entry
        for file in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
            contents[f"{entry['folder']}/{file}"] = (adapter.folder / file).read_bytes()
    advice = {site: playbook for site, playbook in (playbooks or {}).items() if playbook.text}
    if advice:
        format = 3
        readable = json.dumps(playbooks_to_json(advice), indent=2, ensure_ascii=False)
        contents[PLAYBOOKS] = f"{readable}\n".encode(errors="replace")

    manifest = {
        "format": format,
        "severa": __version__,
        "agent": proof.program.agent.name,
        "proof": proof_record,
        "trusted": [item.to_json() for item in trusted_list(proof.program)],
        "models": {name: packed_name(relative(source)) for name, source in models.items()},
        **({"adapters": adapter_table} if adapter_table else {}),
        "scores": dict(scores),
        "origins": origins.to_json(path),
        "files": {name: hashlib.sha256(data).hexdigest() for name, data in sorted(contents.items())},
    }
    _replace_bundle(path.resolve(), {**contents, MANIFEST: json_bytes(manifest)}, model, origins)


def _replace_bundle(path: Path, contents: Mapping[str, bytes], model: Path | None, origins: Origins) -> None:
    """Put a folder with these contents at `path` in one step, keeping what the user added to the old bundle."""

    def left_behind(folder: str, names: list[str]) -> list[str]:
        """What is not copied from the old bundle: its model, if there is a new one."""
        return [MODEL_FOLDER] if model and folder == str(path) else []

    try:
        with atomic_folder(path) as draft:
            if (path / MANIFEST).exists():
                # Copy the old folder and remove the old bundle's own files, which leaves those that the user added.
                shutil.copytree(path, draft, symlinks=True, ignore=left_behind, dirs_exist_ok=True)
                _remove(draft, {*read_manifest(path)["files"], *contents})
            if model:
                model.rename(draft / MODEL_FOLDER)
            for name, data in contents.items():
                origins.write(draft, name, data)
            for name in filter(holds_rows, contents):
                restrict(draft / name, origins.rows)
    except OSError as error:
        raise BundleError(f"cannot write a bundle at {path}: {error.strerror or error}") from None


def json_bytes(value: object) -> bytes:
    """Return the contents of a JSON file, as a bundle's files are written."""
    return (json.dumps(value, indent=2, allow_nan=False) + "\n").encode()


def _absolute_source(source: str, path: Path) -> str:
    """Return a MODEL string from the manifest of the bundle at `path`, with any path inside the bundle made whole."""
    if str(source).startswith(ROUTER):
        return f"{ROUTER}{path.absolute() / source.removeprefix(ROUTER)}"
    if source == OWN_MODEL and (path / MODEL_FOLDER).is_dir():
        return f"hf:{(path / MODEL_FOLDER).resolve()}"
    return source


def _remove(folder: Path, names: set[str]) -> None:
    """Remove these files from a folder. The names come from a manifest, so none is trusted as a path."""
    for path in list(folder.rglob("*")):
        if path.relative_to(folder).as_posix() in names and (path.is_symlink() or not path.is_dir()):
            path.unlink()


def _read_object(path: Path) -> dict[str, Any]:
    """Read one of a bundle's JSON files, each of which holds an object."""
    try:
        found = json.loads(decode_text(path.read_bytes(), f"{path} is damaged: {path.name}", BundleError))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BundleError(f"{path} is damaged: {error}") from None
    if not isinstance(found, dict):
        raise BundleError(f"{path} is damaged: it should hold a JSON object")
    return found
