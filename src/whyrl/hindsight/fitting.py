"""From episodes to the default explanatory world model."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.transitions import Transitions
from whyrl.hindsight.describing import describe
from whyrl.hindsight.evidence import Past
from whyrl.hindsight.learning import Learner, Task
from whyrl.hindsight.model import LEAST_REWARDS, Pay, Score, WorldModel
from whyrl.hindsight.presuming import is_randomised, with_habitual_action
from whyrl.hindsight.variables import Variable

_MOST_OUTCOMES = 32


def fit_world_model(
    names: list[str],
    steps: Transitions,
    rng: np.random.Generator,
    backdrop: Collection[str] = (),
    routine: Collection[str] = (),
) -> WorldModel:
    """`steps` holds whole episodes. Changes of `backdrop` variables are no events, and `routine` ones no milestones."""
    variables = [
        replace(Variable.of(name, before, after), backdrop=name in backdrop, routine=name in routine)
        for name, before, after in zip(names, steps.states.T, steps.next_states.T, strict=True)
    ]
    past = Past.of(steps)
    variables, changes = _drift(variables, past)
    learner = Learner(variables, steps, past, rng)
    fitted = [(task, *learner.fit(task)) for task in _tasks(variables, steps, changes)]
    scores = []
    for target in sorted({task.target for task, *_ in fitted}):
        error, blind = np.sum([errors for task, _, errors in fitted if task.target == target], axis=0)
        events = sum(len(task.events) for task, *_ in fitted if task.target == target)
        scores.append(Score(target, events, float(max(0, 1 - error / blind)) if blind else None))
    actions = np.unique(past.actions, axis=0) if steps.actions.ndim == 1 else _spread(past.actions, rng)
    randomised = is_randomised(steps)
    forecasts = [
        each if randomised else with_habitual_action(each, steps.actions[task.events]) for task, each, _ in fitted
    ]
    bare = WorldModel(variables, forecasts, actions, Pay(), scores, [], randomised, [])
    return describe(bare, steps, past, rng)


def _spread(actions: Array, rng: np.random.Generator) -> Array:
    """Eight continuous actions that cover each control's range evenly."""
    return rng.permuted(np.linspace(actions.min(axis=0), actions.max(axis=0), 17)[1::2], axis=0)


def _drift(variables: list[Variable], past: Past) -> tuple[list[Variable], Array]:
    """Each variable's changes, less the part that is linear in the continuous variables, which become its drivers.

    An action's effect is often small beside that part, and no fork would be spent on it.
    """
    changes, smooth = past.after - past.before, np.flatnonzero([variable.continuous for variable in variables])
    if not len(smooth):
        return variables, changes
    inputs = np.c_[past.before[:, smooth], past.actions]
    inputs = (inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-12)
    gram = inputs.T @ inputs + 1e-3 * len(inputs) * np.eye(inputs.shape[1])
    slopes = np.linalg.solve(gram, inputs.T @ changes[:, smooth])[: len(smooth)]
    slopes *= np.abs(slopes) > (0.15 + 4 / np.sqrt(len(inputs))) * changes[:, smooth].std(axis=0)
    changes[:, smooth] -= inputs[:, : len(smooth)] @ slopes
    drivers = {int(index): tuple(smooth[own != 0].tolist()) for index, own in zip(smooth, slopes.T, strict=True)}
    return [replace(variable, drivers=drivers.get(index, ())) for index, variable in enumerate(variables)], changes


def _tasks(variables: list[Variable], steps: Transitions, changes: Array) -> Iterator[Task]:
    everywhere = np.arange(len(steps))
    for index, variable in enumerate(variables):
        before, after = steps.states[:, index], steps.next_states[:, index]
        if variable.backdrop or not (moved := before != after).any():
            continue
        if variable.continuous:
            yield Task(index, None, changes[:, index].copy(), everywhere, 8, 0.2 * (after - before).std())
            continue
        outcomes = variable.outcomes(before, after)
        kinds, counts = np.unique(outcomes[moved], return_counts=True)
        for kind in kinds[np.argsort(-counts, kind="stable")[:_MOST_OUTCOMES]].tolist():
            rows = everywhere if variable.stepped else np.flatnonzero(before != kind)
            yield Task(index, kind, (moved & (outcomes == kind)).astype(float), rows, 32)
    unusual = np.count_nonzero(steps.rewards != np.median(steps.rewards))
    scale = 1e-6 * np.ptp(steps.rewards)
    yield Task(len(variables), None, steps.rewards, everywhere, 32 * bool(unusual >= LEAST_REWARDS), scale)
    ending = np.flatnonzero(~steps.timed_out | steps.timed_out.all())
    yield Task(
        len(variables) + 1, 1.0, steps.terminated.astype(float), ending, 16 * (steps.terminated.sum() >= LEAST_REWARDS)
    )
