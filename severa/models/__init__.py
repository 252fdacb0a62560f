"""What stands behind a model call: language models, callables, parameters and networks.

There are two seams. A guard asks a `Model` (`severa.runtime.model`) for a typed value. A language model is a `Chat`,
which turns a prompt into text, and `prompting.language.LanguageModel` makes the one out of the other. Nothing in this
package is trusted: whatever a model returns, its guard checks.

- `chat`: prompts, completions and the `Chat` protocol.
- `registry`: opens what a user names, such as `openai:gpt-5-mini`. It has the table of kinds.
- `kinds`: what a kind of model must provide, and how to add one.
- `wrapper`: the one way to put behaviour round a model.
- `prompting/`: from a model method's arguments to a prompt, and from the reply to a typed value.
- `providers/`, `local/`, `callables`, `routing/`: the kinds `openai:` and `anthropic:`, `hf:`, `python:` and `router:`.
- `numeric`, `retrievers`: the models that a program gets without the user naming one.
- `meter`, `cache`: usage tracking, and replies kept on disk.
- `settings`, `secrets`: what environment variables say, and keeping their keys out of every output.
"""
