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
    from severa.agents.conversation import Conversation
    from severa.diagnose.audit import audit
    from severa.diagnose.verification import verify
    from severa.evaluate.evaluation import evaluate_agent
    from severa.evaluate.faithfulness import measure_faithfulness
    from severa.evaluate.judging import judge_runs
    from severa.evaluate.replaying import replay
    from severa.learn.reasoning.files import prune_traces
    from severa.learn.routing.fitting import fit_router
    from severa.learn.sparsity.pruning import prune_weights
    from severa.learn.training import train
    from severa.models.chat import Call
    from severa.oversight.confidence.grading import grade
    from severa.oversight.confidence.loading import load
    from severa.report.page import write_report
    from severa.runtime.public import Data, to_json
    from severa.search.synthesis import synthesize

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

_HOMES = {
    "Agent": "agents.agent",
    "load": "oversight.confidence.loading",
    "grade": "oversight.confidence.grading",
    "audit": "diagnose.audit",
    "replay": "evaluate.replaying",
    "judge_runs": "evaluate.judging",
    "measure_faithfulness": "evaluate.faithfulness",
    "Conversation": "agents.conversation",
    "Call": "models.chat",
    "verify": "diagnose.verification",
    "evaluate_agent": "evaluate.evaluation",
    "Data": "runtime.public",
    "to_json": "runtime.public",
    "prune_traces": "learn.reasoning.files",
    "train": "learn.training",
    "fit_router": "learn.routing.fitting",
    "prune_weights": "learn.sparsity.pruning",
    "synthesize": "search.synthesis",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'severa' has no attribute '{name}'")
    return getattr(import_module(f"severa.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
