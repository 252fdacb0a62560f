"""The Python bodies of the externs in `contracts/`. They are trusted: Dafny takes their axioms on faith.

Bundles name these modules in their `{:extern}`s, so the modules and their functions cannot move.

- `math`: exact elementary functions, for `contracts/math.dfy`. `names` recognises them in a program, and `floats` has
  the untrusted versions with which formulas are fitted.
- `assent/`: whether an answer is a plain yes or no, for `contracts/confirmation.dfy`.
- `expressions`: arithmetic formulas in text, for `contracts/expressions.dfy`.
- `dafny/`: Dafny programs as an agent's data, for `contracts/annotation.dfy`.
- `retrieval/`: searching a corpus. The externs that read the user's own are in `severa.tasks.corpora`.
"""
