"""Translation of expressions to Z3."""
