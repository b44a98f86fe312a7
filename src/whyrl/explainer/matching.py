"""Making sure that episodes, an environment and an agent belong together."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from whyrl.agents.agent import Agent
from whyrl.agents.loading import load_agent
from whyrl.arrays import Array
from whyrl.envs.spaces import Env, Outline, Spaces, make_env
from whyrl.episodes.actions import SAME_CHOICE, DiscreteActions
from whyrl.episodes.data import Episodes
from whyrl.errors import WhyRLError, WhyRLWarning
from whyrl.simulation.branching import Simulator, global_randomness_kept


def connect(episodes: Episodes, env: Any, agent: Any) -> tuple[Env | None, Spaces | None, Agent | None]:
    """The environment with its spaces, and the agent, each checked against the episodes."""
    spaces = None
    if env is not None:
        env = make_env(env)
        spaces = Spaces(env, episodes.variables if len(episodes.variables) == 1 else None)
        _check_spaces(episodes, spaces)
    if agent is None:
        return env, spaces, None
    # Without an environment, the agent is shown observations as it was loaded for, or as they were recorded.
    known = spaces or (agent.spaces if isinstance(agent, Agent) else episodes.origin)
    place = env or (Outline.of(known) if known else Outline.around(episodes))
    loaded = load_agent(agent, place).seeing(known or Spaces(place))
    _check_spaces(episodes, loaded.spaces)
    return env, spaces, loaded


def _check_spaces(episodes: Episodes, spaces: Spaces) -> None:
    ours, theirs = episodes.action_set, spaces.action_set
    if len(episodes.variables) != len(spaces.variables):
        raise WhyRLError(
            f"The environment does not fit the episodes: it has {len(spaces.variables)} variables, and they have "
            f"{len(episodes.variables)} ({', '.join(episodes.variables[:12])})."
        )
    missing = len(theirs.names) - len(ours.names)  # A log need not show every discrete action.
    if type(ours) is not type(theirs) or missing < 0 or (missing and not isinstance(ours, DiscreteActions)):
        raise WhyRLError(
            f"The environment does not fit the episodes: its actions are {spaces.action_space}, and theirs are "
            f"{', '.join(ours.names)}."
        )


def aligned(episodes: Episodes, spaces: Spaces) -> Episodes:
    """A log's variables and actions in the environment's order, with the environment's time limit and bounds."""
    if episodes.variables != spaces.variables and sorted(episodes.variables) == sorted(spaces.variables):
        order = [episodes.variables.index(name) for name in spaces.variables]
        episodes = replace(episodes, variables=spaces.variables, observations=episodes.observations[:, order])
    ours, theirs, actions = episodes.action_set, spaces.action_set, episodes.actions
    if not isinstance(ours, DiscreteActions):
        theirs = replace(theirs, names=ours.names)
    elif set(ours.names) <= set(theirs.names):
        actions = np.array([theirs.names.index(name) for name in ours.names])[actions]
    elif not episodes.numbered:
        raise WhyRLError(
            f"The log's actions are words ({', '.join(ours.names)}) that the environment does not use "
            f"({', '.join(theirs.names)}). Write the environment's action numbers in the log."
        )
    elif any(name != f"action_{index}" for index, name in enumerate(ours.names)):
        theirs = DiscreteActions(ours.names + theirs.names[len(ours.names) :])
    fits = (spaces.time_limit or 0) >= episodes.lengths.max()
    limit = _reached_limit(episodes) or (spaces.time_limit if fits else episodes.time_limit)
    return replace(episodes, action_set=theirs, actions=actions, time_limit=limit, numbered=True)


def _reached_limit(episodes: Episodes) -> int | None:
    """The time limit, if episodes were seen to be cut off by it."""
    reached = episodes.truncated & (episodes.lengths == (episodes.time_limit or episodes.lengths.max()))
    return int(episodes.lengths.max()) if reached.sum() >= (1 if episodes.time_limit else 2) else None


def simulator_for(episodes: Episodes, env: Env, spaces: Spaces, agent: Agent) -> Simulator:
    """An environment that never ends is cut off where the episodes were, or well beyond the longest."""
    limit = _reached_limit(episodes) or spaces.time_limit or max(1000, 3 * int(episodes.lengths.max()))
    return Simulator(env, spaces, agent, limit)


def can_be_asked(agent: Agent, episodes: Episodes) -> bool:
    """Whether the agent's action is a function of the state: it has no memory, and draws nothing at random."""
    if episodes.pictures:  # No picture can be drawn from the variables.
        return False
    if not agent.reactive or agent.network:
        return agent.reactive
    states = episodes.observations[:: len(episodes.observations) // 200 + 1]
    with global_randomness_kept():
        return np.allclose(agent.act(states), agent.act(states[::-1])[::-1], atol=1e-4)


def departures(agent: Agent, episodes: Episodes, rows: Array) -> Array:
    """For each of these steps, counted over all episodes, whether the log did something other than the agent would."""
    states = episodes.states_at(rows)
    blocks = [agent.act(states[start : start + 50_000]) for start in range(0, len(rows), 50_000)]
    return episodes.action_set.differ(np.concatenate(blocks), episodes.actions[rows], share=SAME_CHOICE)


def departure_share(agent: Agent, episodes: Episodes) -> float:
    """How many of the steps that the log calls the agent's own are not. Warns if that is most of them."""
    own = np.flatnonzero(~episodes.explored)
    if not len(own) or not can_be_asked(agent, episodes):
        return 0.0
    share = float(departures(agent, episodes, own[:: len(own) // 500 + 1]).mean())
    if share > 0.4:
        warnings.warn(
            f"The agent would have acted otherwise on {share:.0%} of the recorded steps. If it did record them, check "
            "its normaliser and the environment's wrappers.",
            WhyRLWarning,
            stacklevel=3,
        )
    return share


def check_order(episodes: Episodes, spaces: Spaces) -> None:
    """A fitted model cannot be rearranged, so it must already use the environment's order."""
    wanted = aligned(episodes, spaces)
    same_actions = len(wanted.action_set.names) == len(episodes.action_set.names)
    if wanted.variables != episodes.variables or not (
        same_actions and np.array_equal(wanted.actions, episodes.actions)
    ):
        raise WhyRLError(
            "The model's variables or actions are not in this environment's order, or some are missing. "
            "Fit it again with the environment."
        )
