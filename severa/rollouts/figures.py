from severa.evaluate.metrics import example_metrics

figures = example_metrics  # MOVED
