"""Multi-turn environments: tasks, tools and customers, by which a conversational agent is scored."""
