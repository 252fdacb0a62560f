- id: severa-verify
  name: severa verify
  description: Proves the agents in the repository. Give the folders as `args`.
  language: python
  entry: severa verify
  args: [.]
  # A proof depends on files that did not change, and breaks when one is deleted. Unchanged programs come from the cache.
  pass_filenames: false
  always_run: true
