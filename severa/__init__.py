"""Give severa a Dafny specification, and it writes an agent that provably cannot break it.

    agent = severa.load("out/refund", models={"Llm": my_model})
    decision = agent(ticket="Arrived broken.", paid=4200, days=3)

The names below are imported on first use, so that `import severa` loads no parser, solver or numeric library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from severa.errors import (
    BundleError,
    ContractError,
    DafnyError,
    DataError,
    ExternError,
    InputError,
    LimitError,
    ModelError,
    NoProgramError,
    NotProvedError,
    PreconditionError,
    ResourceError,
    SeveraError,
    UsageError,
)
from severa.version import __version__

if TYPE_CHECKING:
    from severa.agents.agent import Agent
    from severa.api.audit import audit
    from severa.api.evaluation import evaluate_agent
    from severa.api.loading import load
    from severa.api.replaying import replay
    from severa.api.synthesis import synthesize
    from severa.api.training import prune_weights, train
    from severa.api.verification import verify
    from severa.confidence.grading import grade
    from severa.conversations.conversation import Conversation
    from severa.first_error.judging import judge_runs
    from severa.learn.prune_traces.files import prune_traces
    from severa.learn.router.fitting import fit_router
    from severa.models.chat import Call
    from severa.report.page.writing import write_report
    from severa.runtime.public import Data, to_json

__all__ = [
    "Agent",
    "BundleError",
    "Call",
    "ContractError",
    "Conversation",
    "DafnyError",
    "Data",
    "DataError",
    "ExternError",
    "InputError",
    "LimitError",
    "ModelError",
    "NoProgramError",
    "NotProvedError",
    "PreconditionError",
    "ResourceError",
    "SeveraError",
    "UsageError",
    "__version__",
    "audit",
    "evaluate_agent",
    "fit_router",
    "grade",
    "judge_runs",
    "load",
    "measure_faithfulness",
    "prune_traces",
    "prune_weights",
    "replay",
    "synthesize",
    "to_json",
    "train",
    "verify",
    "write_report",
]

# The module that defines each public name.
_HOMES = {
    "Agent": "agents.agent",
    "Call": "models.chat",
    "Conversation": "conversations.conversation",
    "Data": "runtime.public",
    "audit": "api.audit",
    "evaluate_agent": "api.evaluation",
    "fit_router": "learn.router.fitting",
    "grade": "confidence.grading",
    "judge_runs": "first_error.judging",
    "load": "api.loading",
    "measure_faithfulness": "domains",
    "prune_traces": "learn.prune_traces.files",
    "prune_weights": "api.training",
    "replay": "api.replaying",
    "synthesize": "api.synthesis",
    "to_json": "runtime.public",
    "train": "api.training",
    "verify": "api.verification",
    "write_report": "report.page.writing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'severa' has no attribute '{name}'")
    return getattr(import_module(f"severa.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
