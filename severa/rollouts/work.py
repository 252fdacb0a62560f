from severa.rollouts.datasets import ExampleDataset


def Trials(unguarded: bool, seconds: float) -> ExampleDataset:
    return ExampleDataset(seconds=seconds)
