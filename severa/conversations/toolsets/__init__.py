"""From a file of tool schemas to the `Action` and `Outcome` types of a conversational agent, for `severa init`.

In reading order:

- `actions`: reads the tools, and writes the two datatypes.
- `types`: the Dafny type for a schema.
- `schemas`: reduces a JSON Schema to plain alternatives.
- `names`: safe Dafny names and comments for text from outside.
"""
