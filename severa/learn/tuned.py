from severa.learn.method import TuningResult

Tuned = TuningResult  # MOVED
