"""The observation statistics of Stable-Baselines3's VecNormalize, without which an agent fails silently."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from whyrl.agents.inert import Inert, as_array, read_inert
from whyrl.arrays import Array
from whyrl.errors import WhyRLError
from whyrl.files import PathLike, existing


@dataclass(frozen=True, eq=False)
class Scaling:
    mean: Array
    deviation: Array
    clip: float

    def __call__(self, observations: Array) -> Array:
        return ((observations - self.mean) / self.deviation).clip(-self.clip, self.clip).astype(np.float32)


Normaliser = dict[str | None, Scaling]
"""One scaling per key of a Dict observation, or one under None for the whole observation."""


def normalise(normaliser: Normaliser, observations: Any) -> Any:
    if None in normaliser:
        return normaliser[None](observations)
    if not normaliser:
        return observations
    return {key: normaliser[key](part) if key in normaliser else part for key, part in observations.items()}


def from_wrapper(wrapper: Any) -> Normaliser:
    """From a live VecNormalize, or None."""
    return {} if wrapper is None else _from_fields(vars(wrapper), vars)


def read_normaliser(path: PathLike) -> Normaliser:
    content = existing(path, "normaliser").read_bytes()
    try:
        return _from_fields(read_inert(content).state, lambda statistics: statistics.state)
    except Exception as error:  # A damaged pickle can fail in any way.
        raise WhyRLError(f"{path} is damaged, or is not a saved VecNormalize ({error!r}).") from error


def _from_fields(saved: dict[str, Any], fields_of: Any) -> Normaliser:
    if not saved["norm_obs"]:
        return {}
    statistics = saved["obs_rms"]
    if isinstance(statistics, Inert) and statistics.origin.endswith("Dict"):
        statistics = statistics.items
    by_key = statistics if isinstance(statistics, dict) else {None: statistics}
    epsilon, clip = float(as_array(saved["epsilon"])), float(as_array(saved["clip_obs"]))
    return {
        key: Scaling(as_array(fields_of(part)["mean"]), np.sqrt(as_array(fields_of(part)["var"]) + epsilon), clip)
        for key, part in by_key.items()
    }


def find_normaliser(model: Path, normalised: bool | None) -> Path | None:
    """The normaliser that belongs to a zip, in the layouts of the RL Zoo, CheckpointCallback and SB3's examples.

    `normalised` is whether the zip shows that it was trained with one, if it shows anything.
    """
    folder, stem = model.parent, model.stem
    checkpoint = re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", stem)
    names = [f"{stem}/vecnormalize.pkl", f"{stem}_vecnormalize.pkl", *[f"{checkpoint}.pkl"] * (checkpoint != stem)]
    if own := [folder / name for name in names if (folder / name).is_file()]:
        return own[0]
    if normalised is False:  # Any other file here is another agent's.
        return None
    # In the RL Zoo's layout, the best model and the checkpoints of a run share the final one's.
    shared = list(folder.glob("*/vecnormalize.pkl")) if stem.startswith(("best_model", "rl_model")) else []
    found = shared or [path for path in folder.glob("*.pkl") if re.search("vec_?norm", path.name, re.IGNORECASE)]
    if len(found) > 1:
        raise WhyRLError(
            f"Several normalisers lie beside {model}: {', '.join(sorted(path.name for path in found))}. "
            "Name the right one with normaliser=, or pass normaliser=False if the agent has none."
        )
    config = folder / stem / "config.yml"
    if not found and (normalised or (config.is_file() and re.search(rb"normalize\s*[-:]\s*true", config.read_bytes()))):
        raise WhyRLError(
            f"{model} was trained with VecNormalize, but its vecnormalize.pkl is missing. Put that file beside the "
            "zip, or name it with normaliser=. If only rewards were normalised, pass normaliser=False."
        )
    return found[0] if found else None
