"""Finds inputs and model replies on which a program breaks a contract or fails, and confirms them by running it.

search     the entry points: random testing, then symbolic execution, then shrinking
runs       a test case, and the runner that says what the program broke on it
monitor    instrumented code, which notes the first clause that is broken on the way
symbolic   bounded symbolic execution, which asks Z3 for cases
report     a failure as JSON and as text
"""
