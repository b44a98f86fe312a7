"""The default explanatory world model: a forecast for each kind of event, and what follows from them."""

from dataclasses import dataclass

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.transitions import Transitions
from whyrl.hindsight.events import ACTION_SLOT, EventGraph
from whyrl.hindsight.evidence import Past
from whyrl.hindsight.forecast import Forecast
from whyrl.hindsight.hypotheses import Hypothesis, Investigator
from whyrl.hindsight.variables import Variable

LEAST_REWARDS = 8


@dataclass(frozen=True)
class Score:
    """How well one variable's events, the reward or termination is forecast on held-out episodes."""

    target: int
    events: int  # in all the episodes
    skill: float | None  # the share of a blind guess's squared error that is gone; None without held-out events


@dataclass(frozen=True)
class Relation:
    """A usual direct cause."""

    source: int | None  # None for an earlier action
    target: int
    share: float  # of the target's events
    lag: int  # the median number of steps from the cause to the event
    timed: bool  # the state alone does not show it
    actions: tuple[int, ...] = ()  # the discrete actions, if they are the source


@dataclass(frozen=True)
class Presumption:
    """One kind of event never came without the other before it. Both are places among the forecasts."""

    effect: int
    cause: int


@dataclass(frozen=True)
class Pay:
    """How the environment rewards."""

    usual: float = 0.0  # what a step brings when nothing special happens
    leaf: int = 0  # where the reward's forecast puts such a step
    noisy: bool = False  # whether such steps bring different amounts
    dense: bool = False  # whether each step's reward follows the agent's continuous steering
    grace: int | None = None  # where staying alive pays, the steps that even the shortest episode lasted
    strays: int = 0  # the rewards that the forecast is nowhere near


@dataclass(frozen=True, eq=False)
class WorldModel:
    variables: list[Variable]
    forecasts: list[Forecast]  # the last two are of the reward and of termination
    actions: Array
    pay: Pay
    scores: list[Score]
    relations: list[Relation]
    randomised: bool  # whether the actions vary enough to tell a cause from what merely goes with it
    presumptions: list[Presumption]

    @property
    def reward(self) -> Forecast:
        return self.forecasts[-2]

    def investigator(self, past: Past) -> Investigator:
        return Investigator(self.variables, self.forecasts, self.actions, self.pay.usual, past)

    def notable(self, past: Past, rewards: Array) -> Array:
        """The rows whose reward the forecast tells from the usual one."""
        rows = np.flatnonzero(rewards != self.pay.usual)
        return rows[self.reward.differs(self.reward(past, rows), np.array(self.pay.leaf))]

    def stray(self, past: Past, rewards: Array) -> Array:
        """The rows whose reward is far from anything that the forecast expects."""
        leaves = self.reward(past, np.arange(len(past)))
        error = np.abs(rewards - self.reward.mean[leaves])
        usual = ~self.reward.differs(leaves, np.array(self.pay.leaf))
        return np.flatnonzero(usual & (error > 5 * np.sqrt(self.reward.variance[leaves]) + self.reward.scale))

    def explain(self, steps: Transitions, slot: int) -> EventGraph:
        """One episode's events in `slot`, and all that may lie behind them."""
        return self.investigate(self.investigator(Past.of(steps)), steps, slot)[0]

    def investigate(
        self, investigator: Investigator, steps: Transitions, slot: int
    ) -> tuple[EventGraph, list[Hypothesis]]:
        """Also the hypotheses, of which those about `slot` come first."""
        count = len(self.variables)
        width, hypotheses, links = count + 3, [], []
        controlled = np.zeros((len(steps), width), dtype=bool)
        for target in (wanted := [slot % width]):
            presumed = [each for each in self.presumptions if self.forecasts[each.effect].target == target]
            wanted += {self.forecasts[each.cause].target for each in presumed} - set(wanted)
            for forecast in (each for each in self.forecasts if each.target == target):
                hypotheses.append(found := investigator.explain(forecast, self.events(investigator, forecast, steps)))
                controlled[found.rows, target] = found.controlled
                for reason in (each for each in found.reasons if len(each.events)):
                    source = ACTION_SLOT % width if reason.variable is None else reason.variable
                    wanted += [source] * (source not in wanted)
                    effects, causes = found.rows[reason.events] * width + target, reason.causes * width + source
                    links.append(np.array([effects, causes, np.full(len(causes), reason.lasting)]))
            if target < count and self.variables[target].forced:
                moments = investigator.changes(target)[0]
                controlled[moments[steps.states[moments, target] == steps.next_states[moments, target]], target] = True
        graph = EventGraph.of(controlled, links)
        # A reward that the step's own controlled event brings is controlled too.
        direct = (graph.effects // width == graph.causes // width) & controlled.ravel()[graph.causes]
        controlled.ravel()[graph.effects[direct]] = True
        return graph, hypotheses

    def events(self, investigator: Investigator, forecast: Forecast, steps: Transitions) -> Array:
        if forecast.target < len(self.variables):
            return investigator.events(forecast)
        return (
            self.notable(investigator.past, steps.rewards)
            if forecast is self.reward
            else np.flatnonzero(steps.terminated)
        )
