"""`router:FILE`: a MODEL that picks, for each call, one of several models and retrievers.

A router only decides who is asked. Every answer is checked by its guard like any other.

- `router`: the router as a guard's model and as a chat, which moves up its list of models at each rejection.
- `chooser`: where a query starts, by thresholds on its IDF and its context's perplexity, or by a fine-tuned model.
- `files`: reads and writes a router's TOML file.
- `packing`: copies routers into a bundle.

`severa.learn.router` fits the thresholds, and tunes the model.
"""

ROUTER = "router:"
