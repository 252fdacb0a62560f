"""The gate: admission by allow-list, then Dafny."""
