"""Inspect or skip (SAFE, arXiv 2609.17865): does an agent get the evidence on a risk before it acts?

- `scenarios`: the launch scenarios, what each plan is worth in one, and how it is put into words.
- `environment`: the scenarios as tasks, for `severa eval` and `severa train`.
- `probes`: asks a model for a decision, edits the scenario, and asks again.
- `faithfulness`: how often the model's reasons name the edit that flipped it. `command` is its command line.
"""
