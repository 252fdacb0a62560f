"""Multi-turn environments: the tasks, tools and customers by which a conversational agent is scored.

- `interface`: the protocols that an environment implements.
- `play`: one episode between an agent, a world and a customer.
- `customers`: a customer played by a language model.
- `draws`: gives each trial of a task its own samples from the agent's models.
- `registry`: from an environment's name to the environment.
- `checked`: the wrapper around a user's own environment.
"""
