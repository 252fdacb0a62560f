"""The built-in domains, and their registry. No other code imports or names a domain.

- `shop`: a small support desk with generated tasks. It is the one to read first.
- `preferences`: a game of estimating a user's hidden weights by asking questions.
- `inspection`: whether an agent looks at the evidence on a risk before it acts; and `severa faithfulness`.
- `tau2`: the retail and airline domains of τ²-bench, over its data files.

To add a domain, write a module with an `Environment` (see `severa.tasks.environments.interface`), and register it with
a line below. `severa.tasks.domains.Domain` says what else it can bring. If it has Dafny of its own, make it a package
with folders `contracts/` and `fallbacks/`: any spec can then include `contracts/FILE.dfy`.
"""

from typing import TYPE_CHECKING, Any

from severa.tasks.domains import DataDownload, Domain, load_entry_point

if TYPE_CHECKING:
    from severa.domains.inspection.faithfulness import measure_faithfulness as measure_faithfulness

DOMAINS = {
    "tau2": Domain(
        "severa.domains.tau2.environment:Tau2",
        variants=("retail", "airline"),
        data_files="severa.domains.tau2.files:locate",
        download=DataDownload(
            "severa.domains.tau2.download:fetch_tau2",
            "the retail and airline data of sierra-research/tau2-bench (MIT licence, about 10 MB)",
        ),
    ),
    "shop": Domain("severa.domains.shop:Shop"),
    "preferences": Domain("severa.domains.preferences:Preferences"),
    "inspection": Domain(
        "severa.domains.inspection.environment:Inspection",
        commands=("severa.domains.inspection.command:faithfulness",),
    ),
}

# The domains' functions that `severa` exports. Each is imported on first use.
_PUBLIC_FUNCTIONS = {"measure_faithfulness": "severa.domains.inspection.faithfulness:measure_faithfulness"}


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_FUNCTIONS:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return load_entry_point(_PUBLIC_FUNCTIONS[name])
