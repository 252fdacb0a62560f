"""`hf:NAME-OR-FOLDER`: a model that runs in this process. Nothing heavy is imported until it is first asked."""

from __future__ import annotations

import threading
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from severa.errors import ModelError
from severa.models.chat import Completion, Prompt, sampling_seed
from severa.models.secrets import scrub
from severa.models.settings import reasoning_wanted, reply_tokens
from severa.runtime.model import describe_error
from severa.store import digest

if TYPE_CHECKING:
    from severa.models.local.engine import Engine

DEFAULT_TOKENS, TOKENS_WITH_REASONING = 1_024, 8_192

_lock = threading.Lock()
_engines: dict[tuple[str, str], Engine] = {}


class LocalChat:
    def __init__(self, name: str, folder: Path, seed: int, adapter: Path | None = None) -> None:
        require_installed(f"`hf:{name}`", "torch", "transformers", "llguidance", *["peft"] * bool(adapter))
        self.name, self.seed, self.reply_tokens = name, seed, reply_tokens()
        self.place, self.version = locate(name, folder)
        self.identity = f"hf:{self.place} {self.version} {self.reply_tokens}"
        if (wanted := reasoning_wanted()) is not None:
            self.identity += f" reasoning={wanted}"
        self.adapter = None
        if adapter:
            self.adapter = f"tuned_{digest(str(locate(str(adapter), folder)))[:16]}", adapter
            self.identity += f" {self.adapter[0]}"

    def complete(self, prompt: Prompt) -> Completion:
        # A model in this process has no passing faults, so a fallback must not hide one.
        try:
            engine = self._engine()
            usual = TOKENS_WITH_REASONING if engine.thoughts.expected else DEFAULT_TOKENS
            prompt = replace(prompt, max_tokens=self.reply_tokens or prompt.max_tokens or usual)
            return engine.complete((prompt, sampling_seed(self.seed, prompt), self.adapter))
        except Exception as error:
            raise ModelError(f"`hf:{self.name}` cannot be run: {scrub(describe_error(error))}") from None

    def _engine(self) -> Engine:
        with _lock:
            from severa.models.local.engine import Engine

            if (self.place, self.version) not in _engines:
                _engines[self.place, self.version] = Engine(self.place)
            return _engines[self.place, self.version]


def require_installed(user: str, *modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        raise ModelError(
            f"{user} needs {', '.join(missing)}\n"
            "  help: install severa's `train` extra; in a checkout, `tools/install --train` does"
        )


def locate(name: str, folder: Path) -> tuple[str, str]:
    """A folder and the state of its files, since training may write there again; or else a name on the hub."""
    try:
        path = Path(name).expanduser()
        if place := next((place for place in (folder / path, path) if place.is_dir()), None):
            files = sorted((file.name, file.stat()) for file in place.iterdir() if file.is_file())
            return str(place.resolve()), str([(name, stat.st_size, stat.st_mtime_ns) for name, stat in files])
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelError(f"`hf:{name}` cannot be read: {describe_error(error)}") from None
    if name.startswith((".", "/", "~")):
        raise ModelError(f"there is no model `hf:{name}`: that is not a folder")
    return name, ""
