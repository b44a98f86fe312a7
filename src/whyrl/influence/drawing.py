"""Reading the graph off the structures that discovery found."""

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.data import ACTION, REWARD, TERMINATED
from whyrl.episodes.transitions import Transitions
from whyrl.influence.declared import GOALS
from whyrl.influence.discovery import Structure
from whyrl.influence.frame import Frame
from whyrl.influence.graph import Edge, InfluenceGraph
from whyrl.influence.smooth_search import Fit

GOAL_OF = {"termination": TERMINATED, "reward": REWARD, "ending_reward": REWARD, "timeout_reward": REWARD}
"""The node that each goal equation belongs to."""


def draw_graph(
    frame: Frame,
    variables: dict[int, Structure],
    goals: dict[str, Structure],
    steps: Transitions,
    rng: np.random.Generator,
) -> InfluenceGraph:
    names, actions = frame.variables, frame.action_set.names
    after, always = frame.acting[-1] + 1, np.ones(len(actions), dtype=bool)
    parents: dict[str, dict[str, Array]] = {name: {} for name in [*names, *GOALS]}

    def add(target: str, sources: dict[str, Array], when: Array = always) -> None:
        for source, active in sources.items():
            parents[target][source] = parents[target].get(source, ~always) | (active & when)

    def read(target: str, structure: Structure) -> None:
        for column, active in _active_actions(frame, structure, steps, rng).items():
            if column < len(names):
                add(target, {names[column]: active})
            elif column < after:
                add(target, {ACTION: always if steps.actions.ndim == 1 else np.array(frame.acting) == column})
            else:  # A goal that reads the step's outcome depends on whatever that outcome does.
                index = (column - after) % len(names)
                sources = dict(parents[names[index]])
                if column in frame.changes and (index not in variables or variables[index].accumulates(frame, index)):
                    sources.pop(names[index], None)
                add(target, sources, active)

    for index, name in enumerate(names):
        if index not in variables:
            add(name, {name: always})
            continue
        read(name, variables[index])
        if ACTION in parents[name] and steps.actions.ndim == 1:
            moves = np.bincount(steps.actions, steps.next_states[:, index] != steps.states[:, index], len(actions))
            parents[name][ACTION] = moves > 0  # An action that leaves a variable alone does not have it as a head.
    for stop in frame.stops:
        add(names[stop.other], parents[names[stop.variable]])
    for case, structure in goals.items():
        read(GOAL_OF[case], structure)
    if ACTION in parents[REWARD] and steps.actions.ndim == 1:
        parents[REWARD][ACTION] = np.bincount(steps.actions, steps.rewards != 0, len(actions)) > 0
    if steps.terminated.any() and np.ptp(steps.rewards) > 0 and not goals["reward"].columns:
        add(REWARD, parents[TERMINATED])

    links = [
        Edge(source, target, tuple(name for name, on in zip(actions, sources[source], strict=True) if on))
        for target, sources in parents.items()
        for source in names
        if source in sources and sources[source].any()
    ]
    heads = {
        action: [target for target, sources in parents.items() if ACTION in sources and sources[ACTION][index]]
        for index, action in enumerate(actions)
    }
    return InfluenceGraph(list(names), list(actions), links, heads, GOALS)


def _active_actions(
    frame: Frame, structure: Structure, steps: Transitions, rng: np.random.Generator
) -> dict[int, Array]:
    """For each column of the structure, (actions,): whether shuffling it moves the prediction under that action."""
    count = len(frame.acting)
    if steps.actions.ndim > 1 or not set(structure.form.columns) & set(frame.acting):
        return {column: np.ones(count, dtype=bool) for column in structure.columns}
    effects = np.zeros((len(structure.columns), count))
    chance = np.zeros(count)
    for action in range(count):
        own = steps[rng.permutation(np.flatnonzero(steps.actions == action))[:1000]]
        if len(own):
            inputs = frame.inputs(own.states, own.actions, own.next_states)
            usual = structure.expected(inputs)
            for position, column in enumerate(structure.columns):
                shuffled = inputs.copy()
                shuffled[column] = np.roll(inputs[column], 1)
                effects[position, action] = np.sqrt(np.mean((structure.expected(shuffled) - usual) ** 2))
            if isinstance(structure.form, Fit):
                rows = len(structure.form.target) * np.mean(steps.actions == action)
                chance[action] = 5 * np.median(np.abs(structure.form.residuals)) / np.sqrt(rows)
    strongest = effects.max(axis=1, keepdims=True, initial=0)
    active = effects >= np.minimum(np.maximum(0.05 * strongest, chance), 0.5 * strongest)
    always = {structure.own, *(structure.form.extra if isinstance(structure.form, Fit) else ())}
    return {column: active[position] | (column in always) for position, column in enumerate(structure.columns)}
