"""The loaded agent, and the files that severa writes: bundles, records and other outputs.

- `agent`: `Agent`, a proved program with its models, and how one is opened.
- `bundle`: the folder that stores an agent. `playbook_file` reads its advice.
- `origins`: the user's files that a bundle was made from.
- `outputs`: single files that a command writes, which never replace an input.
- `destinations`: whether a new bundle may replace an old one.
- `records`: what a command did, kept for `severa report`.
"""
