"""Putting one question to the model, the agent and the simulator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whyrl.agents.agent import Agent
from whyrl.arrays import Array
from whyrl.episodes.data import REWARD, TERMINATED
from whyrl.errors import WhyRLError, find_name, whole_number
from whyrl.explainer.comparing import Comparison, Question, Situation, in_model, in_simulator
from whyrl.explainer.knowledge import Knowledge
from whyrl.influence.deciding import Flip, find_flips
from whyrl.simulation.branching import Simulator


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
        question = Question(situation, foil, hold, gamma, tolerance)
        rng = np.random.default_rng([self.knowledge.seed, situation.step, 3])
        outcome = "" if simulate is False else in_simulator(self.knowledge, self.simulator, question, rng)
        if isinstance(outcome, Comparison):
            return outcome
        if simulate:
            raise WhyRLError(f"Cannot use the simulator: {outcome}.")
        return replace(in_model(self.knowledge, self.act, question, rng), fallback=outcome if self.simulator else "")


def _in_order(values: dict[str, Any], names: list[str]) -> list[Any]:
    placed = {find_name("variable", str(name), names): value for name, value in values.items()}
    if missing := [name for index, name in enumerate(names) if index not in placed]:
        raise WhyRLError(f"The observation has no value for {', '.join(missing)}.")
    return [placed[index] for index in range(len(names))]
