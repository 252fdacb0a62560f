"""`severa eval`: measures an agent on examples or tasks, with its confidence and its first errors."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from severa.agents.agent import Agent, open_agent
from severa.confidence.evaluation import ConfidenceOptions, confidence_reviser
from severa.confidence.experience import BankOptions, ReflectorSource
from severa.errors import UsageError, explaining_exhaustion
from severa.evaluate.example_scores import evaluate_examples
from severa.evaluate.outputs import EvaluationOutputs
from severa.evaluate.results import Evaluation, TaskScores
from severa.evaluate.task_scores import TaskSettings, evaluate_tasks
from severa.first_error.judges import JudgeSource, open_judge
from severa.first_error.reports import first_errors_of_episodes, first_errors_of_examples
from severa.models.cache import ReplyCache
from severa.models.meter import Meter, ModelOptions
from severa.models.registry import ModelSource
from severa.progress import Progress, log, reporting
from severa.rollouts.executor import INTERRUPTED, open_executor
from severa.rollouts.journal import journal_folder
from severa.tasks.environments.registry import environment_inputs, environment_name, open_environment
from severa.tasks.inputs import agent_inputs, judge_inputs


@explaining_exhaustion()
def evaluate_agent(
    path: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    *,
    models: Mapping[str, ModelSource] | None = None,
    unguarded: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    restart: bool = False,
    seed: int = 0,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    cache: bool = True,
    progress: Progress | None = None,
    judge: JudgeSource | None = None,
    bank: str | os.PathLike[str] | None = None,
    learn: bool = True,
    reflector: ReflectorSource | None = None,
    embedder: str | None = None,
    coverage: float | None = None,
    tolerance: float | None = None,
    environment: str | None = None,
    customer: str | Callable[[str], str] | None = None,
    split: str | None = None,
    tasks: str | Sequence[str] | None = None,
    limit: int | None = None,
    trials: int | None = None,
    max_steps: int | None = None,
    out: str | os.PathLike[str] | None = None,
    trace: str | os.PathLike[str] | None = None,
) -> Evaluation | TaskScores:
    """Measure a bundle or a program on examples or, if it has an environment, on that one's tasks. It writes no bundle.

    At a limit on calls or tokens, or on Ctrl-C, the metrics are those of the examples or episodes that were finished.
    After that, or a kill, the same call goes on from them.

    Args:
        path: A bundle, or a program, which is proved first.
        data: A file of examples; by default, the part of the spec's data that nothing learns from. For an environment,
            where its files are.
        models: A MODEL or a callable for each model method, by name.
        unguarded: Whether to let each model's first sample through, for comparison.
        workers: How many runs are under way at once.
        ray: The address of a Ray cluster to run on.
        restart: Whether to discard the finished runs of work that was stopped.
        seed: The seed of the models' samples.
        max_calls: The most calls of language models.
        max_tokens: The most tokens that they may read and write.
        cache: Whether their replies are cached.
        progress: Is called with each progress message and warning.
        judge: A MODEL, a callable or an agent that looks for first errors where there is no exact evidence.
        bank: An experience bank to estimate confidence by. docs/methods/confidence.md explains it and the next five.
        learn: Whether the runs are added to that bank.
        reflector: The model that reflects on the agent's answers.
        embedder: The model by which records are recalled.
        coverage: A share of runs to answer, for which a threshold of confidence is suggested.
        tolerance: The greatest loss that counts as a right answer.
        environment: The name of an environment, in place of the agent's own. The next six are only for one.
        customer: The model that plays the customer. By default the scripted one speaks.
        split: The splits whose tasks are played, with commas between, or `all`.
        tasks: The ids of the tasks to play.
        limit: The most tasks to play.
        trials: How many episodes of each task to play.
        max_steps: The most steps that the agent may take in an episode.
        out: A folder that gets a record for `severa report`.
        trace: A file that gets every run, as JSON Lines.
    """
    if isinstance(path, Agent):
        raise UsageError("pass the path of the bundle, and its models as `models`, not a loaded agent")
    agent_path = Path(path)
    data_path = Path(data) if data else None
    options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache else None)
    task_settings = TaskSettings(
        customer=customer, split=split, tasks=tasks, limit=limit, trials=trials, max_steps=max_steps
    )

    with reporting(progress):
        agent = open_agent(agent_path, models or {}, options)
        for note in agent.notes:
            log.info(f"warning: {note}")
        opened_judge = open_judge(judge, agent.folder, options) if judge else None
        environment = environment or environment_name(agent.program)

        inputs: list[Path | None] = []
        if bank or out or trace:
            inputs += [data_path, *judge_inputs(agent.folder, judge)]
            inputs += agent_inputs(agent_path, agent, environment, customer, reflector, embedder)
            if environment:
                inputs += environment_inputs(environment, data_path)
        outputs = EvaluationOutputs(agent, agent_path, inputs, bank=bank, out=out, trace=trace)
        if not environment:
            task_settings.check_unused(agent)

        confidence = ConfidenceOptions(BankOptions(bank, reflector, embedder), coverage, tolerance, learn)
        reviser = confidence_reviser(
            agent, confidence, unguarded=unguarded, plays_episodes=bool(environment), ray=ray, workers=workers
        )

        result: Evaluation | TaskScores
        # The judge works inside this block, so that the journal is still there if it is killed.
        with open_executor(ray, workers=workers, journals=journal_folder(), restart=restart) as executor:
            if environment:
                agent.conversation()  # refuses an agent that holds none
                opened = open_environment(environment, agent.folder, data_path)
                result = evaluate_tasks(executor, agent, opened, task_settings, unguarded=unguarded)
                find_first_errors = partial(first_errors_of_episodes, result.rollouts, opened)
            else:
                result = evaluate_examples(executor, agent, data_path, unguarded=unguarded, reviser=reviser)
                mistakes = result.losses if result.counts_mistakes else ()
                find_first_errors = partial(first_errors_of_examples, result.rollouts, mistakes)
            if result.figures["stopped"] == INTERRUPTED:
                opened_judge = None
            first_errors = find_first_errors(judge=opened_judge, workers=workers)

        result = result.completed(first_errors, options.meter, executor.resumed)
        outputs.write(result)
    return result
