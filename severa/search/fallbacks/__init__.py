"""The built-in planner for specs whose agent asks a language model, or needs no model. See docs/planner.md."""
