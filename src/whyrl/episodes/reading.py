"""A table with one step to a row, as episodes."""

import json
from typing import Any

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes import layout
from whyrl.episodes.actions import MAX_ACTIONS, Actions, ContinuousActions, DiscreteActions
from whyrl.episodes.data import Episodes
from whyrl.episodes.table import Table
from whyrl.errors import WhyRLError, find_name


def read_episodes(source: Any, **columns: Any) -> Episodes:
    """Episodes from a CSV file, a Parquet file or a data frame, such as `Episodes.save` writes.

    Each row is a step: its episode, action and reward, and each variable `x` beside its next value `next_x`. Keywords
    name a column that is called something else, such as `reward="r"`, and `variables=[...]` picks the variables.
    """
    import duckdb

    for role in columns:
        find_name("keyword", role, [*layout.ROLES, "variables"])
    try:
        with layout.database() as database:
            return _read(Table(database, source), columns)
    except duckdb.Error as error:
        where = source if not hasattr(source, "columns") else "the data frame"
        reason = " ".join(str(error).split("\n")[:3])[:300]
        raise WhyRLError(f"Cannot read {where} as a table. A CSV file must be in UTF-8. {reason!r}") from error


def _read(table: Table, columns: dict[str, Any]) -> Episodes:
    if not table.rows:
        raise WhyRLError("The log has no rows.")
    roles = {role: table.require(columns[role]) if role in columns else table.find(role) for role in layout.ROLES}
    for role in ("episode", "reward"):
        if roles[role] is None:
            raise WhyRLError(f'The log has no "{role}" column among {table.names[:30]}. Name it with {role}="...".')
    if roles["terminated"] is None and roles["truncated"] is None:
        raise WhyRLError('The log does not say how its episodes end. Name that column with terminated="...".')
    described = _description(table)
    order, lengths = _order(table, roles)
    lasts = np.cumsum(lengths) - 1

    def numbers(role: str, empty: float | None = None) -> Array:
        return table.numbers(name, empty)[order] if (name := roles[role]) else np.full(table.rows, empty or 0.0)

    headers = _variables(table, columns, described, roles)
    names = [described.get("variables", {}).get(header.casefold(), header) for header in headers]
    states, following = (
        np.stack([table.numbers(table.require(prefix + header))[order] for header in headers], axis=1)
        for prefix in ("", layout.NEXT)
    )
    terminated, truncated = numbers("terminated") != 0, numbers("truncated") != 0
    _check_chain(states, following, terminated | truncated, lasts, order, headers)
    action_set, actions, numbered = _actions(table, roles, described)
    return Episodes(
        variables=names,
        action_set=action_set,
        observations=np.insert(states, lasts + 1, following[lasts], axis=0),
        actions=actions[order],
        rewards=numbers("reward"),
        explored=numbers("explored") != 0,
        lengths=lengths,
        terminated=terminated[lasts],
        truncated=truncated[lasts] | ~terminated[lasts],
        seeds=numbers("seed", empty=-1)[lasts].astype(int),
        time_limit=described.get("time_limit"),
        labels=described.get("labels", {}),
        numbered=numbered,
    )


def _description(table: Table) -> dict[str, Any]:
    """What whyrl noted when it wrote the table, if it did."""
    if (column := table.find(layout.DESCRIPTION)) is None:
        return {}
    from pydantic import BaseModel, PositiveInt

    class Description(BaseModel):
        variables: dict[str, str]
        actions: ContinuousActions | DiscreteActions
        controls: list[str]
        time_limit: PositiveInt | None
        labels: dict[str, list[str]]
        numbered: bool

    try:
        content = json.loads(table.first(column))
        version = content["version"]
        found = dict(Description.model_validate(content)) if version == layout.VERSION else {}
    except (ValueError, TypeError, KeyError) as error:
        raise WhyRLError(f"The note in column {column!r} is damaged. Delete that column to read the rest.") from error
    if not found:
        raise WhyRLError(f"The log has format version {version!r}, from a later whyrl. Upgrade whyrl.")
    return {**found, "variables": {header.casefold(): name for header, name in found["variables"].items()}}


def _order(table: Table, roles: dict[str, str | None]) -> tuple[Array, Array]:
    """The rows by episode (by number, or else as they first appear) and step, and the length of each episode."""
    column = str(roles["episode"])
    labels, episode = (
        np.unique(table.numbers(column), return_inverse=True) if table.is_numbers(column) else table.codes(column)
    )
    lengths = np.bincount(episode)
    if roles["step"] is None:
        return np.argsort(episode, kind="stable"), lengths
    step = table.numbers(roles["step"])
    order = np.lexsort((step, episode))
    if (faulty := (np.diff(step[order]) != 1) & (np.diff(episode[order]) == 0)).any():
        before, row = order[faulty.argmax() :][:2]
        label = str(labels[episode[row]]).removesuffix(".0")
        raise WhyRLError(
            f"Row {row + 1} has step {step[row]:g} after step {step[before]:g} of episode {label}. "
            "An episode needs each of its steps exactly once."
        )
    return order, lengths


def _variables(table: Table, columns: dict[str, Any], described: dict[str, Any], roles: dict[str, Any]) -> list[str]:
    if "variables" in columns:
        return [table.require(name) for name in columns["variables"]]
    if described:
        return [table.require(header) for header in described["variables"]]
    found = [name for name in table.names if name not in roles.values() and table.find(layout.NEXT + name)]
    if not found:
        raise WhyRLError(
            f"The log has no variables. Each needs a column with its value before the step, and one named "
            f'"{layout.NEXT}<variable>" with its value after it. The columns are {table.names[:30]}.'
        )
    return found


def _check_chain(states: Array, following: Array, ends: Array, lasts: Array, order: Array, headers: list[str]) -> None:
    """Within an episode, each step starts where the one before it ended."""
    inner = np.ones(len(states), dtype=bool)
    inner[lasts] = False
    if (early := ends & inner).any():
        raise WhyRLError(f"Row {order[early.argmax()] + 1} ends its episode, but more of that episode's steps follow.")
    broken = ~np.isclose(following[:-1], states[1:], rtol=1e-5, atol=1e-8, equal_nan=True) & inner[:-1, None]
    if broken.any():
        row, column = np.argwhere(broken)[0]
        raise WhyRLError(
            f"Row {order[row + 1] + 1} has {headers[column]!r} at {states[row + 1, column]:g}, but the step before it "
            f"ended at {following[row, column]:g}. Are steps missing, or two episodes under one number?"
        )


def _actions(table: Table, roles: dict[str, Any], described: dict[str, Any]) -> tuple[Actions, Array, bool]:
    """The actions that exist, those taken, and whether their order is the environment's."""
    known, column = described.get("actions"), roles["action"]
    controls = [table.require(name) for name in described.get("controls", [])]
    if column is None and not controls:
        controls = [n for n in table.names if n.casefold().startswith("action_") and n != roles["action_name"]]
        column = None if controls else roles["action_name"]
    if column is None and not controls:
        raise WhyRLError(f'The log has no "action" column among {table.names[:30]}. Name it with action="...".')
    if not controls and table.is_words(column):
        words, codes = table.codes(column)
        names = known.names if known else tuple(sorted(words))
        return DiscreteActions(names), np.array([find_name("action", w, names) for w in words])[codes], bool(known)
    values = np.stack([table.numbers(name) for name in controls or [column]], axis=1)
    whole = (values == np.rint(values)) & (values >= 0) & (values < (len(known.names) if known else MAX_ACTIONS))
    if controls or (not known and len(np.unique(values)) > 8 and not (values == np.rint(values)).all()):
        names = tuple(name[len("action_") :] for name in controls) or ("control",)
        bounds = (tuple(bound.tolist()) for bound in (values.min(axis=0), values.max(axis=0)))
        return known or ContinuousActions(names, *bounds), values, True
    if not whole.all():
        row = int(whole.argmin())
        raise WhyRLError(f"Row {row + 1} has action {values[row, 0]:g}. Discrete actions are words, or count from 0.")
    actions = values[:, 0].astype(int)
    listed = [f"action_{index}" for index in range(actions.max() + 1)]
    if roles["action_name"] and not known:
        words, codes = table.codes(roles["action_name"])
        for action, row in zip(*np.unique(actions, return_index=True), strict=True):
            listed[action] = words[codes[row]]
    return known or DiscreteActions(tuple(listed)), actions, described.get("numbered", True)
