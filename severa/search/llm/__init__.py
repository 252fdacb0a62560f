"""A language model as the planner. docs/llm-planner.md describes the method."""
