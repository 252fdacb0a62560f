"""Multi-turn environments: the tasks, tools and customers by which a conversational agent is scored.

- `interface`: the protocols that an environment implements.
- `play`: one episode between an agent, a world and a customer.
- `customers`: a customer played by a language model.
- `registry`: from an environment's name to the environment.
- `checked`: the wrapper around a user's own environment.
"""
