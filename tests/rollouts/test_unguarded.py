"""Running a program without its guards."""

from severa.rollouts.unguarded import UnguardedMachine
from severa.runtime.guards import Guard
from severa.runtime.machine import Machine


def test_every_private_method_overrides_one_of_the_runtime():
    """If the runtime renamed one, unguarded runs would silently be guarded again."""
    for subclass, base in [(UnguardedMachine, Machine), (UnguardedMachine.guard, Guard)]:
        private = [name for name in vars(subclass) if name.startswith("_") and not name.startswith("__")]
        assert private and all(hasattr(base, name) for name in private)
