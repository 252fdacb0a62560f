"""The Python bodies of the externs in `contracts/`."""
