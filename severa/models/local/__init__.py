"""`hf:NAME-OR-FOLDER`: language models that run in this process, through transformers.

Training samples from the same engine as inference does, so it learns from the very tokens that a guard would get.

- `chat`: the `Chat` that the registry opens. It imports nothing heavy until it is first asked.
- `sequences`: a prompt and its completion as token ids, with sampling parameters.
- `engine`: a model with its tokenizer and adapters, which turns prompts into sequences, and those into completions.
- `constraints`: the grammar that decoding follows, and how a model marks its reasoning.
- `decoding`: the sampling loop.
- `forward`: forward passes, with a KV cache that shares common prefixes, over the trie in `prefix_tree`.
- `batching`: gathers the calls of many threads into batches.
- `adapters`: the records of a bundle's LoRA adapters.
"""
