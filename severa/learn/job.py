from severa.learn.method import TrainingJob

Job = TrainingJob  # MOVED
