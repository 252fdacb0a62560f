"""The parts of the search for a counterexample: cases, watched runs, symbolic paths and shrinking."""
