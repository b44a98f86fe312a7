"""From transitions to a graph and its structural equations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.data import ACTION, REWARD, TERMINATED
from whyrl.episodes.transitions import Transitions
from whyrl.influence.declared import GOALS, merge, scope_of
from whyrl.influence.discovery import Scope, Structure, active_actions, discover_goal, discover_variables, rounded
from whyrl.influence.equations import Equation, Equations
from whyrl.influence.frame import Frame
from whyrl.influence.graph import Declared, Edge, InfluenceGraph
from whyrl.influence.learners import fit_per_action, make_learner
from whyrl.influence.mechanisms import Boundary, Mechanism, Parents, Table
from whyrl.influence.potential import fit_potential
from whyrl.influence.refinement import refine
from whyrl.influence.smooth_search import Fit
from whyrl.regression.polynomial import Polynomial

_GOAL_OF = {"termination": TERMINATED, "reward": REWARD, "ending_reward": REWARD, "timeout_reward": REWARD}


def fit_equations(
    frame: Frame,
    training: Transitions,
    held_out: Transitions,
    rng: np.random.Generator,
    declared: Declared | None = None,
    learner: Any = None,
) -> tuple[InfluenceGraph, Equations]:
    """Without a `learner`, the dynamics are shared between actions; with one, they are fitted as in the paper."""
    learn = None if learner is None else make_learner(learner, int(rng.integers(2**31)))
    free = Scope(frame.before + frame.acting)
    moving = np.flatnonzero((training.states != training.next_states).any(axis=0)).tolist()
    # The frame itself deals with a stop at a wall, so the equations need not bend to it.
    flowing, flowing_held_out = (steps[~frame.stopped(steps.next_states)] for steps in (training, held_out))
    variables = discover_variables(frame, flowing, dict.fromkeys(moving, free), rng)
    cases = _goal_cases(training)
    wide = Scope(free.columns + frame.after + frame.changes)
    goals = {name: discover_goal(frame, *case, wide, rng, name == "termination") for name, case in cases.items()}
    graph = _draw_graph(frame, variables, goals, training, rng)

    if declared:
        found, graph = graph, merge(declared, graph)
        scopes = {node: scope_of(graph, frame, node) for node in graph.nodes if _differs(graph, found, node)}
        stated = {index: scopes[frame.variables[index]] for index in variables if frame.variables[index] in scopes}
        variables |= discover_variables(frame, flowing, stated, rng)
        for name, case in cases.items():
            if _GOAL_OF[name] in {edge.target for edge in declared.edges}.union(t for _, t in declared.forbidden) & set(scopes):
                goals[name] = discover_goal(frame, *case, scopes[_GOAL_OF[name]], rng, name == "termination")

    if learn:
        dynamics = [
            Equation(np.array([i]), fit_per_action(frame, i, _by_action(graph, frame, i), learn, training, held_out))
            for i in variables
        ]
    else:
        dynamics = _dynamics(frame, variables, flowing, flowing_held_out if len(flowing_held_out) else flowing, rng)
    checks = _goal_cases(held_out, every=True)
    mechanisms = {name: _goal(frame, goals[name], cases[name], checks.get(name), rng) for name in cases}
    return graph, Equations(
        frame,
        dynamics,
        termination=mechanisms["termination"],
        reward=mechanisms["reward"],
        ending_reward=mechanisms.get("ending_reward"),
        timeout_reward=mechanisms.get("timeout_reward"),
        reward_range=np.quantile(training.rewards, [0, 1]) + np.ptp(training.rewards) * np.array([-0.25, 0.25]),
    )


def _differs(graph: InfluenceGraph, other: InfluenceGraph, node: str) -> bool:
    ours, theirs = ({edge for edge in each.links if edge.target == node} for each in (graph, other))
    return ours != theirs or set(graph.parents[node]) != set(other.parents[node])


def _goal_cases(steps: Transitions, every: bool = False) -> dict[str, tuple[Transitions, Array]]:
    """The steps and the target of each goal equation that they call for."""
    rows = {"reward": ~steps.terminated & ~steps.timed_out, "ending_reward": steps.terminated}
    if not rows["reward"].any():
        rows["reward"] = np.ones(len(steps), dtype=bool)
    usual, last = steps.rewards[rows["reward"]], steps.rewards[steps.timed_out]
    low, high = np.quantile(usual, [0.001, 0.999])
    if len(last) and (every or np.mean((last < low) | (last > high)) > 0.1):
        rows["timeout_reward"] = steps.timed_out
    cases = {name: (steps[own], rounded(steps.rewards[own])) for name, own in rows.items() if own.any()}
    within = steps[~steps.timed_out] if not steps.timed_out.all() else steps
    return {**cases, "termination": (within, within.terminated.astype(float))}


def _draw_graph(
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
        for column, active in active_actions(frame, structure, steps, rng).items():
            if column < len(names):
                add(target, {names[column]: active})
            elif column < after:
                add(target, {ACTION: always if steps.actions.ndim == 1 else np.array(frame.acting) == column})
            else:  # A goal that reads the step's outcome depends on whatever that outcome does.
                add(target, parents[names[(column - after) % len(names)]], active)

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
        read(_GOAL_OF[case], structure)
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


def _by_action(graph: InfluenceGraph, frame: Frame, variable: int) -> dict[int | None, list[int]]:
    """The parents of a variable under each action that bears on it."""
    name = frame.variables[variable]
    incoming = [edge for edge in graph.links if edge.target == name]
    acted_on = ACTION in graph.parents[name]
    if hasattr(frame.action_set, "low"):
        return {None: [frame.variables.index(edge.source) for edge in incoming] + frame.acting * acted_on}
    return {
        column: [frame.variables.index(edge.source) for edge in incoming if action in edge.actions]
        for column, action in zip(frame.acting, graph.actions, strict=True)
        if not acted_on
        or name in graph.heads[action]
        or any(action in edge.actions and edge.source != name for edge in incoming)
    }


def _parents(frame: Frame, structures: Sequence[Structure], columns: Sequence[list[int]]) -> Parents:
    width = max(1, *map(len, columns))
    padded = np.array([own + [0] * (width - len(own)) for own in columns])
    if all(structure.scope.active is None for structure in structures):
        return Parents(padded)
    active = np.ones((*padded.shape, len(frame.acting)))
    for index, structure in enumerate(structures):
        if structure.scope.active is not None:
            active[index] = structure.scope.active[padded[index]]
    return Parents(padded, active, frame.acting[0])


def _discrete(frame: Frame, structure: Structure, inputs: Array, target: Array) -> Mechanism:
    assert not isinstance(structure.form, Fit)
    model, columns = structure.form.model, structure.form.columns
    if isinstance(model, Polynomial):
        return Boundary(model)
    parents = _parents(frame, [structure], [columns])
    local = replace(model, column=np.searchsorted(columns, model.column).clip(0, max(0, len(columns) - 1)))
    return Table(parents, local.filled(parents.gather(inputs)[0], target))


def _smooth(
    frame: Frame,
    structures: Sequence[Structure],
    training: tuple[Array, Array],
    held_out: tuple[Array, Array],
    rng: np.random.Generator,
) -> Mechanism:
    fits = [structure.form for structure in structures if isinstance(structure.form, Fit)]
    return refine(fits, _parents(frame, structures, [fit.columns for fit in fits]), training, held_out, rng)


def _dynamics(
    frame: Frame, variables: dict[int, Structure], training: Transitions, held_out: Transitions, rng: np.random.Generator
) -> list[Equation]:
    inputs = frame.inputs(training.states, training.actions)
    equations = []
    for index, structure in variables.items():
        if not isinstance(structure.form, Fit):
            relative = structure.own is not None
            after = training.next_states[:, index]
            target = rounded(after - training.states[:, index]) if relative else after
            equations.append(Equation(np.array([index]), _discrete(frame, structure, inputs, target), relative))
    if smooth := [index for index, structure in variables.items() if isinstance(structure.form, Fit)]:
        checks = frame.inputs(held_out.states, held_out.actions), held_out.next_states.T[smooth]
        structures = [variables[index] for index in smooth]
        mechanism = _smooth(frame, structures, (inputs, training.next_states.T[smooth]), checks, rng)
        equations.append(Equation(np.array(smooth), mechanism))
    return equations


def _goal(
    frame: Frame,
    structure: Structure,
    case: tuple[Transitions, Array],
    check: tuple[Transitions, Array] | None,
    rng: np.random.Generator,
) -> Mechanism:
    def rows(steps: Transitions, target: Array) -> tuple[Array, Array]:
        return frame.inputs(steps.states, steps.actions, steps.next_states), target[None]

    if not isinstance(structure.form, Fit):
        return _discrete(frame, structure, rows(*case)[0], case[1])
    training, held_out = rows(*case), rows(*(check if check and len(check[1]) >= 10 else case))
    general = _smooth(frame, [structure], training, held_out, rng)
    reads_outcome = max(structure.columns, default=0) > frame.acting[-1]
    if not (reads_outcome and structure.form.incomplete and structure.scope.active is None and len(case[1]) >= 1000):
        return general
    shaped = fit_potential(frame, structure.columns, training, held_out, rng)
    errors = [np.abs(each.typical(held_out[0]) - held_out[1]).mean() for each in (general, shaped)]
    return shaped if errors[1] < 1.5 * errors[0] else general
