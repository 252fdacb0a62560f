"""severa turns a Dafny specification into an agent that cannot break it."""

__version__ = "0.1.0"
