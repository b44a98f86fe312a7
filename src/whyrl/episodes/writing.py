"""Episodes to a CSV or Parquet table, one step to a row."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes import layout
from whyrl.episodes.actions import DiscreteActions
from whyrl.episodes.data import Episodes
from whyrl.episodes.transitions import Transitions
from whyrl.errors import WhyRLError
from whyrl.files import PathLike, replacing

_FORMULA = ("=", "+", "-", "@")  # A spreadsheet runs a cell that starts with one of these.


def table_format(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise WhyRLError(f"Cannot tell what to write to {path}. End its name with .csv or .parquet.")
    return suffix


def write_table(episodes: Episodes, path: PathLike) -> None:
    import duckdb

    suffix, steps, action_set = table_format(path), Transitions.of(episodes), episodes.action_set
    variables = _headers(episodes.variables, "", "obs")
    controls = [] if isinstance(action_set, DiscreteActions) else _headers(action_set.names, "action_", "action")
    last = steps.step + 1 == episodes.lengths[steps.episode]
    columns: dict[str, Array] = {
        "episode": steps.episode,
        "step": steps.step,
        "seed": episodes.seeds[steps.episode],
        **dict(zip(variables, steps.states.T, strict=True)),
        **(dict(zip(controls, steps.actions.T, strict=True)) if controls else {"action": steps.actions}),
        "reward": steps.rewards,
        "terminated": last & episodes.terminated[steps.episode],
        "truncated": last & episodes.truncated[steps.episode],
        "explored": steps.explored,
        **{layout.NEXT + name: values for name, values in zip(variables, steps.next_states.T, strict=True)},
    }
    description = {
        "version": layout.VERSION,
        "variables": dict(zip(variables, episodes.variables, strict=True)),
        "actions": asdict(action_set),
        "controls": controls,
        "time_limit": episodes.time_limit,
        "labels": episodes.labels,
        "numbered": episodes.numbered,
    }
    selected = [layout.quoted(name) for name in columns]
    selected[2] = "nullif(seed, -1) AS seed"
    values: dict[str, object] = {"description": json.dumps(description)}
    if not controls:
        selected.insert(selected.index('"action"') + 1, "$names[action + 1] AS action_name")
        values["names"] = ["'" * name.lstrip().startswith(_FORMULA) + name for name in action_set.names]
    selected.append(f"CASE WHEN episode = 0 AND step = 0 THEN $description END AS {layout.DESCRIPTION}")
    with replacing(path) as draft, layout.database() as database:
        database.register("steps", {name: np.ascontiguousarray(column) for name, column in columns.items()})
        try:
            database.execute(
                f"COPY (SELECT {', '.join(selected)} FROM steps) TO $path (FORMAT {suffix[1:]})",
                {**values, "path": str(draft)},
            )
        except duckdb.IOException as error:
            raise OSError(str(error)) from error


def _headers(names: Sequence[str], prefix: str, stem: str) -> list[str]:
    """The names as column headers, or numbered ones if any would clash or run as a formula."""
    headers = [prefix + name for name in names]
    folded = [header.casefold() for header in headers]
    taken = {*layout.ROLES, layout.DESCRIPTION}
    unfit = any(
        header in taken
        or header != header.strip()
        or header.startswith((*_FORMULA, layout.NEXT, *["action_"] * (not prefix)))
        for header in folded
    )
    return [f"{stem}_{index}" for index in range(len(names))] if unfit or len(set(folded)) < len(names) else headers
