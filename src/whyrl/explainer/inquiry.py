"""Putting one question to the model, the agent and the simulator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyrl.agents.agent import Agent
from whyrl.arrays import Array
from whyrl.episodes.data import REWARD, TERMINATED
from whyrl.errors import WhyRLError, find_name, whole_number
from whyrl.explainer.knowledge import Knowledge
from whyrl.explainer.simulated import simulated_gap
from whyrl.influence import explanans
from whyrl.influence.deciding import Flip, find_flips
from whyrl.influence.explanans import Difference
from whyrl.influence.gaps import Gap, model_gap
from whyrl.influence.rollout import Branches
from whyrl.simulation.branching import Simulator

_LOOK_AHEAD = 4  # How many steps past the hold a difference may take to reach a variable.


@dataclass(frozen=True, eq=False)
class Situation:
    """A step that is asked about: a recorded one, or a state that the user made up."""

    episode: int | None
    step: int
    state: Array
    action: Array
    choice: Array  # what the agent, or its surrogate, does in this state
    random: bool  # whether the log marks the action as a random one
    following: Array
    reward: float
    terminated: bool


@dataclass(frozen=True, eq=False)
class Comparison:
    """The foil against the action taken."""

    foil: Array
    hold: int
    gap: Gap
    source: str
    following: Array  # the state one step after the foil
    supported: bool
    differences: list[Difference]
    fallback: str = ""  # why a simulator that is at hand was not used


@dataclass(frozen=True, eq=False)
class Inquiry:
    knowledge: Knowledge
    agent: Agent | None  # only if it can be asked about any state
    simulator: Simulator | None

    @property
    def knows_agent(self) -> bool:
        return bool(self.agent or self.knowledge.network)

    def act(self, states: Array, levels: Array | None = None) -> Array:
        if self.agent:
            return self.agent.act(states)
        return (
            self.knowledge.network(states) if self.knowledge.network else self.knowledge.model.surrogate(states, levels)
        )

    def recorded(self, episode: Any, step: Any) -> Situation:
        episode, step = self.knowledge.episodes.locate(episode, step)
        seen = self.knowledge.episodes[episode]
        return Situation(
            episode=episode,
            step=step,
            state=seen.observations[step],
            action=seen.actions[step],
            choice=self.act(seen.observations[step : step + 1])[0],
            random=bool(seen.explored[step]),
            following=seen.observations[step + 1],
            reward=float(seen.rewards[step]),
            terminated=seen.terminated and step == len(seen) - 1,
        )

    def imagined(self, state: Array, step: Any) -> Situation:
        step, limit = whole_number("step", step), self.knowledge.episodes.time_limit
        if limit is not None and step >= limit:
            raise WhyRLError(f"No step {step}: the time limit ends every episode at step {limit - 1}.")
        equations, states = self.knowledge.model.equations, state[None]
        actions = self.act(states)
        following = equations.step(states, actions)
        rewards, ended = equations.outcome(states, actions, following, np.array([step + 1 == limit]))
        return Situation(None, step, state, actions[0], actions[0], False, following[0], rewards[0], bool(ended[0]))

    def state_from(self, observation: Any, to_rows: Any) -> Array:
        """A vector of the variables, a dict of them, or (given its `to_rows`) the environment's own observation."""
        names = self.knowledge.episodes.variables
        readings: list[Callable[[], Any]] = [lambda: observation, lambda: to_rows([observation])]
        if isinstance(observation, dict) and (to_rows is None or set(observation) & set(names)):
            readings[0] = lambda: _in_order(observation, names)
            readings.reverse()
        for read in readings:
            try:
                state = np.asarray(read(), dtype=float).reshape(len(names))
            except WhyRLError:
                raise
            except (TypeError, ValueError, KeyError, IndexError):
                continue
            if not np.isfinite(state).all():
                raise WhyRLError(f'The observation\'s "{names[np.argmin(np.isfinite(state))]}" is NaN or infinite.')
            return state
        raise WhyRLError(f"An observation is {len(names)} number(s), for {', '.join(names)}; not {observation!r}.")

    def values(self, situation: Situation) -> dict[str, float]:
        """Every node of the graph at this step."""
        state = dict(zip(self.knowledge.episodes.variables, situation.state.tolist(), strict=True))
        return {**state, REWARD: float(situation.reward), TERMINATED: float(situation.terminated)}

    def flips(self, situation: Situation, foil: Array | None = None) -> list[Flip]:
        """Where the agent would act otherwise, or where it would take the foil."""
        model, differ = self.knowledge.model, self.knowledge.episodes.action_set.differ
        # A surrogate that gets this very step wrong has nothing to say about it.
        mistaken = not situation.random and differ(situation.choice, situation.action)
        if not self.knows_agent and (mistaken or not model.surrogate.informative):
            return []
        if foil is not None and not differ(situation.choice, foil):
            return []

        def wanted(actions: Array) -> Array:
            return differ(actions, situation.choice) if foil is None else ~differ(actions, foil)

        return find_flips(self.act, wanted, situation.state, self.knowledge.bounds, model.support)

    def compare(
        self, situation: Situation, foil: Array, hold: int, simulate: bool | None, gamma: float, tolerance: float
    ) -> Comparison:
        rng = np.random.default_rng([self.knowledge.seed, situation.step, 3])
        obstacle = "" if simulate is False else self._obstacle(situation)
        if simulate and obstacle:
            raise WhyRLError(f"Cannot use the simulator: {obstacle}.")
        if simulate is not False and not obstacle:
            assert self.simulator and situation.episode is not None
            episode = self.knowledge.episodes[situation.episode]
            gap, pair = simulated_gap(self.simulator, episode, situation.step, foil, hold, tolerance, gamma, rng)
            paths = [branch.observations[: hold + _LOOK_AHEAD + 1] for branch in pair]
            differences = self._contrast(situation, foil, hold, paths, float(pair[1].rewards[0]))
            return Comparison(foil, hold, gap, "simulator", paths[1][1], True, differences)

        model, fallback = self.knowledge.model, obstacle if self.simulator else ""
        if np.array_equal(foil, situation.action) and (hold == 1 or situation.terminated):
            return Comparison(
                foil, hold, Gap(tolerance, 0.0, 0.0, 0.0), "model", situation.following, True, [], fallback
            )
        both = Branches(
            np.stack([situation.state] * 2),
            np.full(2, situation.step),
            np.stack([situation.action, foil]),
            np.array([1, hold]),
        )
        gap = model_gap(model, self.act, both, tolerance, gamma, rng)
        supported = gap.estimate is not None or bool(model.has_tried(situation.state[None], foil)[0])
        paths, reward = self._typical_paths(situation, both if gap.estimate is not None else None, foil)
        differences = self._contrast(situation, foil, hold, paths, reward) if supported and not model.blind_to else []
        return Comparison(foil, hold, gap, "model", paths[1][1], supported, differences, fallback)

    def _obstacle(self, situation: Situation) -> str:
        if self.simulator is None:
            return "it takes both the environment and the agent"
        if situation.episode is None:
            return "only a recorded step can be replayed"
        episode = self.knowledge.episodes[situation.episode]
        if episode.seed is None:
            return "the log does not hold the episode's seed"
        return "" if self.simulator.replays(episode, situation.step) else "the episode does not replay as recorded"

    def _typical_paths(self, situation: Situation, both: Branches | None, foil: Array) -> tuple[list[Array], float]:
        """The states along both branches, or just their first step, and the foil's first reward.

        The first step keeps the luck that it really had, and the later ones are typical.
        """
        model, limit = self.knowledge.model, self.knowledge.episodes.time_limit or np.inf
        one = situation.state[None], np.asarray(situation.action)[None], situation.following[None]
        following = np.concatenate([one[2], model.equations.counterfactual(*one, foil[None])])
        path, actions = [np.stack([situation.state] * 2), following], [np.stack([situation.action, foil])]
        for now in range(1, 0 if both is None else int(min(both.holds[1] + _LOOK_AHEAD, limit - situation.step))):
            assert both is not None
            actions.append(self.act(path[-1]))
            actions[-1][both.holds > now] = foil
            path.append(model.frame.within_reach(model.equations.step(path[-1], actions[-1])))
        states, last = np.concatenate(path), np.repeat(situation.step + np.arange(1, len(path)) == limit, 2)
        rewards, ended = model.equations.outcome(states[:-2], np.concatenate(actions), states[2:], last)
        ended[0] = situation.terminated
        stopped = (ended | (model.support.novelty(states[2:]) > 1)).reshape(-1, 2).any(axis=1)
        length = 2 + int(stopped.argmax()) if stopped.any() else len(path)
        # A difference within the reward equation's own error is no contrast to report.
        difference = rewards[1] - rewards[0]
        reward = situation.reward + difference * (abs(difference) > 3 * model.diagnoses[-2].error)
        return list(np.stack(path[:length], axis=1)), float(reward)

    def _contrast(
        self, situation: Situation, foil: Array, hold: int, paths: list[Array], reward: float
    ) -> list[Difference]:
        model, action_set = self.knowledge.model, self.knowledge.episodes.action_set
        graph, names = model.graph, model.frame.variables
        taken, other = action_set.involved(situation.action), action_set.involved(foil)
        if hold == 1 and foil.ndim == 0 and explanans.causal_order(graph):
            state = dict(zip(names, situation.state.tolist(), strict=True))
            first = {taken[0]: paths[0][1], other[0]: paths[1][1]}

            def step(values: explanans.State, action: str) -> explanans.State:
                known = first.get(action) if values is state else None
                rows = np.array([[values[name] for name in names]]), action_set.parse(action)[None]
                return dict(
                    zip(names, (model.equations.step(*rows)[0] if known is None else known).tolist(), strict=True)
                )

            return explanans.chain_contrast(graph, step, state, taken[0], other[0])
        on_chain = explanans.minimal_variables(graph, taken, other)
        found = explanans.path_contrast(graph, on_chain, paths[0], paths[1], hold, model.frame.deviation)
        if hold == 1 and not np.isclose(reward, situation.reward, rtol=1e-4, atol=1e-9):
            found.append(Difference(REWARD, 0, float(situation.reward), reward))
        return found


def _in_order(values: dict[str, Any], names: list[str]) -> list[Any]:
    placed = {find_name("variable", str(name), names): value for name, value in values.items()}
    if missing := [name for index, name in enumerate(names) if index not in placed]:
        raise WhyRLError(f"The observation has no value for {', '.join(missing)}.")
    return [placed[index] for index in range(len(names))]
