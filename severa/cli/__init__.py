"""The command line: a thin shell, in which each command is one call of a public function, such as `severa.verify`.

- `main`: the `severa` group, which gathers the commands below and those of the domains.
- `building`: `init`, `setup`, `synthesize`, `verify` and `audit`. `starters` has the files that `init` writes.
- `running`: `run` and `serve`.
- `measuring`: `eval`, `replay`, `judge`, `report` and `fetch`.
- `learning`: `train`, `route` and `prune`.
- `options`: the options that several commands share.
- `console`: output, progress, errors and exit statuses.

A command imports what it needs only when it runs, so that `--help` and the other commands start quickly.
"""
