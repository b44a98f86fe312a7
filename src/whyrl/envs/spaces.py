"""Translation between an environment's own observations and actions, and rows of named variables."""

import json
import math
from collections.abc import Sequence
from importlib import resources
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from whyrl.arrays import Array
from whyrl.episodes.actions import MAX_ACTIONS, Actions, ContinuousActions, DiscreteActions
from whyrl.episodes.data import MAX_VARIABLES, Episodes, check_names
from whyrl.errors import WhyRLError

Env = gym.Env[Any, Any]


def make_env(env: Any) -> Env:
    """A Gymnasium environment, from itself or from its id."""
    if isinstance(env, gym.Env):
        return env
    if not isinstance(env, str):
        raise WhyRLError(f"env must be one Gymnasium environment or its id, not a {type(env).__name__}.")
    try:
        return gym.make(env)
    except (gym.error.Error, ImportError) as error:
        raise WhyRLError(f'Cannot make the environment "{env}": {error}') from error


class Spaces:
    """The variables and actions of one environment."""

    def __init__(self, env: Env, variables: Sequence[str] | None = None, actions: Sequence[str] | None = None) -> None:
        self.observation_space, self.action_space = env.observation_space, env.action_space
        known = _known_names(env)
        self.time_limit = _time_limit(env, known.get("time_limit"))
        seen = {} if _altered(env, "observation_space", gym.ObservationWrapper) else known
        self._digits = [getattr(env.unwrapped, d) if isinstance(d, str) else d for d in seen.get("digits", [])]
        if variables is not None and len(variables) == 1:
            self._digits = []
        default = seen["variables"] if self._digits else _generic_names(self.observation_space, "obs")
        self.variables = _choose_names("variable", variables, seen.get("variables", default))
        self.labels = {name: words for name, words in seen.get("labels", {}).items() if name in self.variables}
        self.action_set = _action_set(
            self.action_space, actions, {} if _altered(env, "action_space", gym.ActionWrapper) else known
        )
        check_names(self.variables, self.action_set.names)

    def to_rows(self, observations: Sequence[Any]) -> Array:
        """(n, variables), from the environment's observations."""
        if self._digits:
            return np.stack(np.unravel_index(observations, self._digits), axis=1).astype(float)
        return _flatten(self.observation_space, observations)

    def to_observations(self, rows: Array) -> Sequence[Any]:
        """Each row as the environment would give it."""
        if self._digits:
            return np.ravel_multi_index(tuple(np.rint(rows.T).astype(int)), self._digits, mode="clip").tolist()
        return _unflatten(self.observation_space, rows)

    def to_env_action(self, action: Array | int) -> Any:
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            return int(action) + int(space.start)
        assert isinstance(space, spaces.Box)
        return np.asarray(action, dtype=space.dtype).reshape(space.shape)

    def from_env_action(self, action: Any) -> Array | int:
        """An agent's output as whyrl stores it, provided that it fits the environment."""
        space = self.action_space
        if type(action) is int and isinstance(space, spaces.Discrete) and 0 <= action - space.start < space.n:
            return action - int(space.start)
        try:
            values = np.asarray(action, dtype=float).ravel()
        except (TypeError, ValueError):
            values = np.empty(0)
        if isinstance(space, spaces.Box):
            if values.size == space.low.size and np.isfinite(values).all():
                return np.clip(values, space.low.ravel(), space.high.ravel()).astype(space.dtype).astype(float)
        elif isinstance(space, spaces.Discrete) and values.size == 1 and values[0] - space.start in range(space.n):
            return int(values[0] - space.start)
        raise WhyRLError(f"The agent does not fit the environment: it chose {action!r}, but the actions are {space}.")


def _known_names(env: Env) -> dict[str, Any]:
    kind = type(env.unwrapped)
    if not kind.__module__.startswith("gymnasium.envs."):
        return dict(env.unwrapped.metadata.get("whyrl", {}))
    return json.loads(resources.files(__package__).joinpath("names.json").read_bytes()).get(kind.__name__, {})


class Outline(Env):
    """Stands in for an environment of which only the spaces are known. It cannot be played."""

    def __init__(self, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        self.observation_space, self.action_space = observation_space, action_space

    @classmethod
    def of(cls, known: Spaces) -> "Outline":
        return cls(known.observation_space, known.action_space)

    @classmethod
    def around(cls, episodes: Episodes) -> "Outline":
        """For a log from an unknown environment, an observation is the vector of its variables."""
        observations, actions = spaces.Box(-np.inf, np.inf, (len(episodes.variables),)), episodes.action_set
        if isinstance(actions, DiscreteActions):
            return cls(observations, spaces.Discrete(len(actions.names)))
        return cls(observations, spaces.Box(*np.array([actions.low, actions.high], dtype=np.float32)))


def layers(env: Env) -> list[Env]:
    """The wrappers of `env` from the outside in, and then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def _altered(env: Env, space: str, wrapper: type) -> bool:
    """Whether a wrapper may have changed the meaning of a space, so that the usual names would mislead."""
    return getattr(env, space) != getattr(env.unwrapped, space) or any(isinstance(e, wrapper) for e in layers(env))


def _time_limit(env: Env, own: int | None) -> int | None:
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit)]
    return min([*limits, own] if own else limits, default=None)


def _choose_names(kind: str, given: Sequence[str] | None, default: Sequence[str]) -> list[str]:
    if given is not None and (isinstance(given, str) or callable(given)):
        raise WhyRLError(f"{kind}s must be a list of names, not {given!r}.")
    if given is not None and len(given) != len(default):
        raise WhyRLError(f"{len(given)} {kind} names were given, but the environment has {len(default)} {kind}s.")
    return list(default if given is None else given)


def _action_set(space: gym.Space[Any], given: Sequence[str] | None, known: dict[str, Any]) -> Actions:
    if isinstance(space, spaces.Discrete):
        if space.n > MAX_ACTIONS:
            raise WhyRLError(f"The environment has {space.n} actions. whyrl takes at most {MAX_ACTIONS}.")
        default = known.get("actions") or [f"action_{space.start + index}" for index in range(space.n)]
        return DiscreteActions(tuple(_choose_names("action", given, default)))
    if isinstance(space, spaces.Box):
        if not space.is_bounded():
            raise WhyRLError(f"The action space {space} has no bounds. Give it finite ones.")
        names = _choose_names("action", given, known.get("controls") or _generic_names(space, "control"))
        return ContinuousActions(tuple(names), tuple(space.low.ravel().tolist()), tuple(space.high.ravel().tolist()))
    raise WhyRLError(f"whyrl takes Discrete and Box actions, not {space}. Convert them with a gymnasium.ActionWrapper.")


def _parts(space: gym.Space[Any]) -> dict[Any, gym.Space[Any]]:
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    return dict(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else {}


def _generic_names(space: gym.Space[Any], stem: str) -> list[str]:
    if parts := _parts(space):
        stems = {key: key if isinstance(key, str) and stem == "obs" else f"{stem}_{key}" for key in parts}
        return [name for key, part in parts.items() for name in _generic_names(part, stems[key])]
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise WhyRLError(f"whyrl cannot turn {space} into variables. Convert it with a gymnasium.ObservationWrapper.")
    size = math.prod(space.shape or ())
    if size > MAX_VARIABLES:
        raise WhyRLError(f"An observation holds {size:,} numbers. whyrl takes at most {MAX_VARIABLES:,} variables.")
    return [stem] if size == 1 else [f"{stem}_{index}" for index in range(size)]


def _flatten(space: gym.Space[Any], observations: Sequence[Any]) -> Array:
    # gymnasium's own flatten would turn a Discrete variable into one column per value.
    if parts := _parts(space):
        return np.hstack([_flatten(part, [seen[key] for seen in observations]) for key, part in parts.items()])
    return np.array(observations, dtype=float).reshape(len(observations), -1)


def _unflatten(space: gym.Space[Any], rows: Array) -> Sequence[Any]:
    if parts := _parts(space):
        pieces = np.split(rows, np.cumsum([len(_generic_names(part, "")) for part in parts.values()])[:-1], axis=1)
        values = zip(*map(_unflatten, parts.values(), pieces), strict=True)
        return [dict(zip(parts, own, strict=True)) for own in values] if isinstance(space, spaces.Dict) else [*values]
    if isinstance(space, spaces.Discrete):
        return np.clip(np.rint(rows[:, 0]), space.start, space.start + space.n - 1).astype(int).tolist()
    assert space.dtype is not None and space.shape is not None
    return list((rows if space.dtype.kind == "f" else np.rint(rows)).astype(space.dtype).reshape(-1, *space.shape))
