"""`hf:NAME-OR-FOLDER`: a model that runs in this process. Nothing heavy is imported until it is first asked."""

from __future__ import annotations

import threading
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from severa.errors import ModelError
from severa.models.chat import Completion, Prompt, sampling_seed
from severa.models.kinds import LanguageModelKind
from severa.models.secrets import scrub
from severa.models.settings import reasoning_wanted, reply_tokens
from severa.runtime.model import describe_error
from severa.store import digest

if TYPE_CHECKING:
    from severa.models.local.engine import InferenceEngine

# The limit on a reply's tokens, where neither the user nor the prompt sets one.
DEFAULT_TOKENS = 1_024
TOKENS_WITH_REASONING = 8_192

_lock = threading.Lock()
_engines: dict[tuple[str, str], InferenceEngine] = {}
"""A model is loaded once in a process. The keys are from `locate`."""


class LocalKind(LanguageModelKind):
    """The kind `hf:`."""

    placeholder = "NAME-OR-FOLDER"

    def open_backend(self, name: str, *, folder: Path, seed: int, seconds: float) -> LocalChat:
        return LocalChat(name, folder, seed)


class LocalChat:
    """A local model, with at most one adapter. A relative `name` is looked for in `folder` first."""

    def __init__(self, name: str, folder: Path, seed: int, adapter: Path | None = None) -> None:
        modules = ["torch", "transformers", "llguidance"]
        if adapter:
            modules.append("peft")
        require_installed(f"`hf:{name}`", *modules)
        self.name = name
        self.seed = seed
        self.reply_tokens = reply_tokens()
        self.place, self.version = locate(name, folder)
        self.identity = f"hf:{self.place} {self.version} {self.reply_tokens}"
        if (wanted := reasoning_wanted()) is not None:
            self.identity += f" reasoning={wanted}"
        self.adapter: tuple[str, Path] | None = None
        if adapter:
            # The name follows the files, so an adapter that has been trained further is loaded anew.
            adapter_name = f"tuned_{digest(str(locate(str(adapter), folder)))[:16]}"
            self.adapter = (adapter_name, adapter)
            self.identity += f" {adapter_name}"

    def complete(self, prompt: Prompt) -> Completion:
        # A model in this process has no transient errors, so a fallback must not hide one.
        try:
            engine = self._engine()
            default_tokens = TOKENS_WITH_REASONING if engine.reasoning.expected else DEFAULT_TOKENS
            prompt = replace(prompt, max_tokens=self.reply_tokens or prompt.max_tokens or default_tokens)
            job = (prompt, sampling_seed(self.seed, prompt), self.adapter)
            return engine.complete(job)
        except Exception as error:
            raise ModelError(f"`hf:{self.name}` cannot be run: {scrub(describe_error(error))}") from None

    def _engine(self) -> InferenceEngine:
        with _lock:
            from severa.models.local.engine import InferenceEngine

            key = (self.place, self.version)
            if key not in _engines:
                _engines[key] = InferenceEngine(self.place)
            return _engines[key]


def require_installed(user: str, *modules: str) -> None:
    """Raise `ModelError` if a module of the `train` extra is missing. `user` names what needs it."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise ModelError(
            f"{user} needs {', '.join(missing)}\n"
            "  help: install severa's `train` extra; in a checkout, `tools/install --train` does"
        )


def locate(name: str, folder: Path) -> tuple[str, str]:
    """Find a model, and return its place and its version.

    For a folder, those are its whole path and the state of its files, since training may write there again. Any other
    name is taken to be on the hub, and has no version.
    """
    try:
        path = Path(name).expanduser()
        for place in (folder / path, path):
            if place.is_dir():
                files = sorted((file.name, file.stat()) for file in place.iterdir() if file.is_file())
                version = [(file_name, stat.st_size, stat.st_mtime_ns) for file_name, stat in files]
                return str(place.resolve()), str(version)
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelError(f"`hf:{name}` cannot be read: {describe_error(error)}") from None
    if name.startswith((".", "/", "~")):
        raise ModelError(f"there is no model `hf:{name}`: that is not a folder")
    return name, ""
