"""Prerequisites that the episodes never put to the test.

An agent that knows its task does not try the door without the key, so no forecast can learn that the key is needed.
A deliberate change that came before every one of the agent's successes is therefore presumed to be a cause, and is
reported as such. One success without it is enough to drop it.
"""

from dataclasses import replace

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.transitions import Transitions
from whyrl.hindsight.evidence import Column
from whyrl.hindsight.forecast import Forecast
from whyrl.hindsight.hypotheses import Investigator
from whyrl.hindsight.model import LEAST_REWARDS, Presumption, WorldModel
from whyrl.regression.statistics import dependence

_BY_CHANCE = 1e-3


def presume(
    model: WorldModel, investigator: Investigator, steps: Transitions, own_doing: list[int]
) -> list[Presumption]:
    """`own_doing` lists the forecasts of events that the step's action mostly brings about. Later causes come first."""
    if not _has_purpose(model, steps):
        return []
    events = {}
    paying = len(model.forecasts) - 2
    for index in sorted({*own_doing, paying}):
        forecast = model.forecasts[index]
        rows = model.events(investigator, forecast, steps)
        if forecast is model.reward:
            events[index] = rows[steps.rewards[rows] > model.pay.usual] if not model.pay.dense else rows[:0]
        elif forecast.target < len(model.variables) and not model.variables[forecast.target].routine:
            events[index] = rows
    events = {index: rows for index, rows in events.items() if len(rows) >= LEAST_REWARDS}
    found = []
    for cause, moments in events.items():
        if model.forecasts[cause] is model.reward or steps.explored[moments].mean() > 0.7:
            continue
        preceded = latest_before(moments, np.arange(len(steps)), steps.step) >= 0
        firsts = np.median(steps.step[moments[~preceded[moments]]])
        found += [
            (-firsts, Presumption(effect, cause))
            for effect, rows in events.items()
            if preceded[rows].all() and preceded.mean() ** len(rows) < _BY_CHANCE
            # A long wait for a reward leaves time for every useless press, so there the change must be sought out.
            if effect in own_doing or _is_sought(investigator, model.forecasts[cause].target, steps.explored)
        ]
    return [presumption for _, presumption in sorted(found, key=lambda pair: pair[0])]


def _is_sought(investigator: Investigator, variable: int, explored: Array) -> bool:
    """Whether the agent takes most of its chances to change the variable, when the action is its own."""
    rows, past = investigator.choices(variable)[0], investigator.past
    rows = rows[~explored[rows]]
    return int(np.count_nonzero(past.before[rows, variable] != past.after[rows, variable])) > 0.55 * len(rows)


def latest_before(moments: Array, rows: Array, step: Array) -> Array:
    """For each row, the last of `moments` that is earlier in its episode, or -1."""
    latest = np.r_[-1, moments][np.searchsorted(moments, rows)]
    return np.where(latest >= rows - step[rows], latest, -1)


def _has_purpose(model: WorldModel, steps: Transitions) -> bool:
    """Whether the actions depend on the state. Random play tests every prerequisite by itself."""
    actions = steps.actions if steps.actions.ndim == 1 else (steps.actions[:, 0] > np.median(steps.actions[:, 0])) * 1
    for values, variable in zip(steps.states.T, model.variables, strict=True):
        edges = np.quantile(values, [0.25, 0.5, 0.75]) if variable.continuous else variable.levels[:64]
        if dependence(actions, np.searchsorted(edges, values), np.zeros_like(actions)) > 6:
            return True
    return False


def is_randomised(steps: Transitions) -> bool:
    """Whether some actions are marked as random, or the same state was seen to get different ones."""
    if steps.explored.mean() > 0.01:
        return True
    some = steps[:20_000]
    states = len(np.unique(some.states, axis=0))
    return len(np.unique(np.c_[some.states, some.actions], axis=0)) > 1.1 * states


def with_habitual_action(forecast: Forecast, actions: Array) -> Forecast:
    """Without random actions the state foretells the action, and a forecast needs only one of the two.

    If its events all came with one of these `actions`, and not on a timer, that action is taken to be a condition.
    """
    needless = any(column.kind in ("action", "age", "count", "after", "change") for column in forecast.columns)
    if needless or forecast.outcome is None or not len(forecast.tests) or actions.ndim > 1 or np.ptp(actions):
        return forecast
    if np.diff(forecast.mean[forecast.children[0]]) < 0:  # Its first fork says when the event does not come.
        return forecast
    return replace(
        forecast,
        columns=[*forecast.columns, Column("action", 0)],
        tests=np.vstack([[0, len(forecast.columns), 0], forecast.tests]),
        bounds=np.vstack([actions[0] + np.array([-0.5, 0.5]), forecast.bounds]),
    )
