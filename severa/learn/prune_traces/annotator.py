from severa.learn.prune_traces.model_builder import ModelGraphBuilder

Annotator = ModelGraphBuilder  # MOVED
