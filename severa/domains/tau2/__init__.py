"""The retail and airline domains of τ²-bench, over its data files.

- `environment`: the tasks, their splits and their reward.
- `files`: finds and reads the data. `download` fetches it.
- `tools`: the database, and what the tools of both domains share. `retail` and `airline` have the rest.
- `customer`: a task's scenario for a model, and a scripted customer.
- `harness`: runs a severa agent in τ²-bench's own harness.
- `contracts/` and `fallbacks/`: the policies in Dafny, for `programs/tau2_retail` and `programs/tau2_airline`.
"""
