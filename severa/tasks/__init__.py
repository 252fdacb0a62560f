"""What an agent is measured on: examples and their losses, or the tasks of an environment.

From a data file to a score:

- `tables`: reads the columns of a CSV or JSON file. `numerals` reads the numbers in them.
- `cells`: turns those columns into values of the agent's types.
- `examples`: the rows as `Example`s, and their fixed split.
- `signature`: what each parameter of a spec's own loss function stands for.
- `losses`: how far outputs are from what the examples ask for.

For conversations:

- `environments/`: the `Environment` protocol, and the playing of an episode.
- `domains`: what a built-in domain offers, and the look-up of the registered ones.

The user's other files:

- `corpora`: the corpus for retrieval, and the externs that search it.
- `modules`: the user's Python modules that a program names.
- `inputs`: every file that a command reads, so that no output replaces one.
- `bundled`: which of these files a bundle carries.
"""
