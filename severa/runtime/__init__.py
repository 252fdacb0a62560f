"""Values, the compiler to Python, the guard sampler and traces."""
