"""What an agent is trained on: its examples or an environment's tasks, opened and made into a dataset."""

from __future__ import annotations

from pathlib import Path

from severa.agents.agent import Agent
from severa.agents.bundle import TEST_ROWS
from severa.errors import DataError, UsageError
from severa.models.meter import ModelOptions
from severa.models.registry import open_chat
from severa.rollouts.datasets import AnyDataset, ExampleDataset, TaskDataset
from severa.tasks.environments.interface import Environment
from severa.tasks.environments.registry import environment_name, open_environment
from severa.tasks.examples import Split, admitted_examples, data_file, read_examples, split_for


def open_material(agent: Agent, data: Path | None, environment: str | None) -> tuple[Split | Environment, str | None]:
    """Open the environment that the user or the spec names, with its name; or else the examples, with None."""
    if name := environment or environment_name(agent.program):
        return open_environment(name, agent.folder, data), name
    return _keep_test_rows(agent, _read_split(agent, data)), None


def training_dataset(
    agent: Agent,
    material: Split | Environment,
    options: ModelOptions,
    *,
    max_steps: int,
    write_share: float,
    customer: str,
) -> AnyDataset:
    """Make a dataset of the material, and refuse one that cannot be trained on.

    The keyword arguments are the recipe's `[rollouts]` settings of those names, which only tasks have a use for.
    """
    if isinstance(material, Split):
        if not (material.train and material.validation):
            raise DataError("there are too few examples to train on some and to validate on others")
        return ExampleDataset.of(agent, material)
    agent.conversation()  # refuses an agent that holds none
    dataset = TaskDataset.of(
        material,
        customer=open_chat(customer, agent.folder, options) if customer else None,
        customer_source=customer or None,
        max_steps=max_steps,
        write_share=write_share,
    )
    for split in ("train", "validation"):
        if not dataset.splits[split]:
            raise UsageError(f"`{material.name}` has no tasks in its {split} split, and training needs some")
    if customer and not all(task.scenario for tasks in dataset.splits.values() for task in tasks):
        raise UsageError(f"`{material.name}` has tasks with no scenario to play\n  help: unset `rollouts.customer`")
    return dataset


def describe_dataset(dataset: AnyDataset) -> str:
    """The sizes of its splits, as in "tasks: 80 for train, 10 for validation, 10 for test"."""
    sizes = ", ".join(f"{len(items):,} for {split}" for split, items in dataset.splits.items())
    return f"{dataset.noun}: {sizes}"


def _read_split(agent: Agent, data: Path | None) -> Split:
    """Read and split the examples in `data`, or else in the file that the spec names."""
    file = data or data_file(agent.program)
    if file is None or (data is None and agent.manifest and not file.exists()):
        cause = "a bundle does not hold its training data" if file else "its spec names no data and no environment"
        raise DataError(f"`{agent.name}` has nothing to train on: {cause}\n  help: name examples with `--data FILE`")
    examples = admitted_examples(agent.machine, read_examples(file, agent.program), file)
    return split_for(agent.program, examples)


def _keep_test_rows(agent: Agent, split: Split) -> Split:
    """A bundle's test rows stay its test rows, whatever data it is trained on."""
    file = agent.folder / TEST_ROWS
    if TEST_ROWS not in agent.manifest.get("files", ()) or not file.exists():
        return split
    test = read_examples(file, agent.program)
    if [example.input_key for example in split.test] == [example.input_key for example in test]:
        return split
    # The data was split in another way. Its own test rows are free to train on, unless they are the bundle's too.
    held_out = {example.input_key for example in test}
    train = [example for example in (*split.train, *split.test) if example.input_key not in held_out]
    validation = [example for example in split.validation if example.input_key not in held_out]
    return Split(train, validation, test)
