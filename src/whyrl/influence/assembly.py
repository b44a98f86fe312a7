"""From the structures that discovery found to mechanisms that are fitted on all the steps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.transitions import Transitions
from whyrl.influence.discovery import Structure, rounded
from whyrl.influence.discrete_search import MAX_OUTCOMES, tree_describer
from whyrl.influence.equations import Equation
from whyrl.influence.frame import Frame
from whyrl.influence.mechanisms import Boundary, Mechanism, Parents, Table
from whyrl.influence.potential import fit_potential
from whyrl.influence.refinement import Rows, refine
from whyrl.influence.smooth_search import Fit
from whyrl.regression.polynomial import Polynomial
from whyrl.regression.tree import Tree


def assemble_dynamics(
    frame: Frame,
    variables: dict[int, Structure],
    training: Transitions,
    held_out: Transitions,
    rng: np.random.Generator,
) -> list[Equation]:
    inputs, after = frame.inputs(training.states, training.actions), training.next_states.T
    changes = after - training.states.T
    tables = {}
    for index, structure in variables.items():
        if not isinstance(structure.form, Fit):
            assert isinstance(structure.form.model, Tree)
            target = after[index] if structure.own is None else rounded(changes[index])
            tables[index] = _table(_parents(frame, [structure]), structure.form.model, inputs, target[None])
    equations = []
    # Chance that moves one variable or another, as slipping on a grid does, must not move both at once.
    chancy = [i for i, table in tables.items() if table.tree.hedges and variables[i].scope.active is None]
    columns = sorted({column for index in chancy for column in variables[index].columns}.union(chancy))
    together = len(chancy) > 1 and frame.integer.all()
    if joint := together and _joint_table(columns, inputs, np.stack([rounded(changes[i]) for i in chancy])):
        equations.append(Equation(np.array(chancy), joint, relative=True))
        tables = {index: table for index, table in tables.items() if index not in chancy}
    equations += [Equation(np.array([i]), table, variables[i].own is not None) for i, table in tables.items()]
    if smooth := [index for index, structure in variables.items() if isinstance(structure.form, Fit)]:
        checks = frame.inputs(held_out.states, held_out.actions), held_out.next_states.T[smooth]
        mechanism = _smooth(frame, [variables[index] for index in smooth], (inputs, after[smooth]), checks, rng)
        equations.append(Equation(np.array(smooth), mechanism))
    return equations


def assemble_goal(
    frame: Frame,
    structure: Structure,
    case: tuple[Transitions, Array],
    check: tuple[Transitions, Array] | None,
    rng: np.random.Generator,
) -> Mechanism:
    """`case` holds the training steps with their targets, and `check` the held-out ones, if there are any."""

    def rows(steps: Transitions, target: Array) -> Rows:
        return frame.inputs(steps.states, steps.actions, steps.next_states), target[None]

    form, training = structure.form, rows(*case)
    if not isinstance(form, Fit):
        if isinstance(form.model, Polynomial):
            return Boundary(form.model)
        return _table(_parents(frame, [structure]), form.model, *training)
    held_out = rows(*check) if check and len(check[1]) >= 10 else training
    general = _smooth(frame, [structure], training, held_out, rng)
    reads_outcome = max(form.columns, default=0) > frame.acting[-1]
    if not (reads_outcome and form.incomplete and structure.scope.active is None and len(case[1]) >= 1000):
        return general
    shaped = fit_potential(frame, form.columns, training, held_out, rng)
    errors = [np.abs(each.typical(held_out[0]) - held_out[1]).mean() for each in (general, shaped)]
    return shaped if errors[1] < 1.5 * errors[0] else general  # Its errors cancel over a rollout.


def _parents(frame: Frame, structures: Sequence[Structure]) -> Parents:
    columns = [structure.form.columns for structure in structures]
    width = max(1, *map(len, columns))
    padded = np.array([own + [0] * (width - len(own)) for own in columns])
    if all(structure.scope.active is None for structure in structures):
        return Parents(padded)
    active = np.ones((*padded.shape, len(frame.acting)))
    for index, structure in enumerate(structures):
        if structure.scope.active is not None:
            active[index] = structure.scope.active[padded[index]]
    return Parents(padded, active, frame.acting[0])


def _table(parents: Parents, tree: Tree, inputs: Array, targets: Array) -> Table:
    """The tree, reading the gathered parents, with its leaves filled from these rows."""
    outcomes, codes = _coded(targets)
    local = replace(tree, column=np.searchsorted(parents.columns[0], tree.column).clip(0, parents.columns.size - 1))
    return Table(parents, local.filled(parents.gather(inputs)[0], codes), outcomes)


def _coded(targets: Array) -> tuple[Array, Array]:
    """The distinct columns of `targets`, and the number of each step's."""
    keys = np.zeros(targets.shape[1], dtype=int)
    for row in targets:
        keys = np.unique(keys * len(keys) + np.unique(row, return_inverse=True)[1], return_inverse=True)[1]
    return targets[:, np.unique(keys, return_index=True)[1]], keys


def _joint_table(columns: list[int], inputs: Array, targets: Array) -> Table | None:
    outcomes, codes = _coded(targets)
    if outcomes.shape[1] > MAX_OUTCOMES:
        return None
    some = slice(None, None, len(codes) // 20_000 + 1)
    tree = tree_describer(inputs[:, some], codes[some], columns)(columns).model
    assert isinstance(tree, Tree)
    return _table(Parents(np.array([columns])), tree, inputs, targets)


def _smooth(
    frame: Frame, structures: Sequence[Structure], training: Rows, held_out: Rows, rng: np.random.Generator
) -> Mechanism:
    fits = [structure.form for structure in structures if isinstance(structure.form, Fit)]
    return refine(fits, _parents(frame, structures), training, held_out, rng)
