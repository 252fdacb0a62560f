"""The command line. It holds no logic of its own, and imports the rest only when a command runs."""
