"""From a model method's arguments to a prompt, and from the reply to a typed result.

The reply cache and the sampling seeds go by the text of a prompt, so any change to that text changes results.

- `language`: `LanguageModel`, which builds the prompt, asks a `Chat`, and reads the reply. Start here.
- `answers`: how each type of result is asked for and read, with `schemas` for its JSON Schema.
- `replies`: finds reasoning, JSON and tool calls in what a model wrote.
- `turns`: the mapping between a conversational program's values and chat messages.
- `tool_errors`: whether a tool's reply reads as a failure.
- `window`: shortens a conversation that has outgrown the model's context.
- `plain`: rewrites a prompt for a model that lacks tools or a system role.
- `framing`, `playbooks`: what a served client, and learned advice, add to a prompt.
"""
