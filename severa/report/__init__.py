"""Results in the formats that people and other tools read. Nothing here decides anything.

- `page/`: `severa report`, one HTML page for a search, a training run, an evaluation or a replay.
- `findings`: the findings of `severa verify`, placed in the user's files, for the three formats of `--format`:
  `github` (workflow commands), `junit` and `sarif`. Each is a module with a function `report`.
"""
