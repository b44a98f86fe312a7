"""The sentences of causes and credit."""

from dataclasses import dataclass

import numpy as np

from whyrl.episodes.data import ACTION, REWARD, TERMINATED, Episodes
from whyrl.episodes.transitions import Transitions
from whyrl.explainer.results import Entry
from whyrl.explainer.wording import counted, listing, number, paragraph, value_of
from whyrl.hindsight.credit import Shares
from whyrl.hindsight.evidence import Past
from whyrl.hindsight.model import LEAST_REWARDS, WorldModel
from whyrl.hindsight.paper.model import PaperModel

CONFOUNDED = (
    "The episodes hold no random actions, so what always comes first cannot be told from a cause. "
    "Record with explore, or fit with the environment."
)
_LINES = 12
_FEW = 30
_MORE = "Record more episodes, or some from an agent that earns it."


@dataclass(frozen=True, eq=False)
class Story:
    model: WorldModel | PaperModel
    seen: Episodes  # the one episode
    episode: int

    def causes(self, events: list[Entry], complete: bool) -> str:
        first = events[0]
        what = {REWARD: f"the reward of {number(first['after'])}", TERMINATED: "the end"}.get(first["variable"])
        what = what or f"{first['variable']} to go from {self._values(first)}"
        title = f"What caused {what} at step {first['step']} of episode {self.episode}?"
        if not first["causes"] and not first["controlled"]:
            return paragraph(title, [self._no_cause(first), self._confounded])
        told = [first, *sorted((e for e in events[1:] if not self._is_routine(e)), key=lambda event: -event["step"])]
        lines = [self._line(event, events) for event in told[:_LINES]]
        if moves := sorted({event["step"] for event in events[1:] if event["controlled"] and self._is_routine(event)}):
            when = f"steps {moves[0]} to {moves[-1]}" if len(moves) > 1 else f"step {moves[0]}"
            lines.append(f"The causes include {counted(len(moves), 'steering action')}, at {when}.")
        if len(told) > _LINES or not complete:
            lines.append(f"The full list has {len(events)} events{', and goes no further back' * (not complete)}.")
        if not any(event["controlled"] for event in events) and complete:
            lines.append("No action was among the causes.")
        lines.append(_untested([event["step"] for event in events if event["presumed"]]))
        return paragraph(title, [*lines, *self._doubts({event["variable"] for event in told[:_LINES]})])

    def _is_routine(self, event: Entry) -> bool:
        variables = self.model.variables if isinstance(self.model, WorldModel) else []
        return any(variable.routine and variable.name == event["variable"] for variable in variables)

    def _values(self, event: Entry) -> str:
        before, after = event["before"], event["after"]
        return " to ".join(value_of(self.seen, event["variable"], *pair) for pair in ((before, after), (after, before)))

    def _action(self, step: int) -> str:
        return self.seen.action_set.describe(self.seen.actions[step])

    def _happened(self, event: Entry) -> str:
        name = event["variable"]
        if name == ACTION:
            return f"the action was {self._action(event['step'])}"
        if name in (REWARD, TERMINATED):
            return "the reward came" if name == REWARD else "the episode ended"
        value = value_of(
            self.seen, name, event["after"], event["before"] if event["before"] != event["after"] else None
        )
        return f"{name} {'stayed' if event['before'] == event['after'] else 'became'} {value}"

    def _line(self, event: Entry, events: list[Entry]) -> str:
        causes = [events[place] for place in event["causes"]]
        steering = [cause for cause in causes if self._is_routine(cause) and event is not events[0]]
        after = [
            self._happened(cause) + (f" at step {cause['step']}" if cause["step"] != event["step"] else "")
            for cause in causes
            if cause not in steering
        ]
        parts = [f"Step {event['step']}: {self._happened(event)}"]
        parts += [f" through {self._action(event['step'])}"] * (event["controlled"] and event["variable"] != ACTION)
        parts += [f", because {listing(after, most=4)}"] * bool(after)
        places = [f"{each['variable']} at {value_of(self.seen, each['variable'], each['after'])}" for each in steering]
        return "".join([*parts, f", with {listing(places, most=4)}" * bool(places), "."])

    def _no_cause(self, event: Entry) -> str:
        name, model = event["variable"], self.model
        if isinstance(model, PaperModel):
            few = name == REWARD and model.rewards < LEAST_REWARDS
            return self._too_few(model.rewards) if few else "No evidence reached the attention threshold."
        if name == REWARD:
            steps = Transitions.of(self.seen)
            if event["step"] in model.stray(Past.of(steps), steps.rewards):
                return self._stray()
            if event["after"] == model.pay.usual:
                return "It is what an ordinary step brings, and no event sets this one apart."
        target = [*self.seen.variables, REWARD, TERMINATED].index(name)
        count = next((score.events for score in model.scores if score.target == target), 0)
        if count < LEAST_REWARDS:
            return f"Too few such events to learn from: the episodes hold {count}. Record more episodes."
        return "No earlier event or action was needed for it, as far as the episodes show."

    def _too_few(self, count: int) -> str:
        return (
            f"Too few rewards like it to learn from: the episodes hold {count}, and it takes {LEAST_REWARDS}. {_MORE}"
        )

    def _stray(self) -> str:
        assert isinstance(self.model, WorldModel)
        if self.model.pay.strays < LEAST_REWARDS:
            return self._too_few(self.model.pay.strays)
        if self.model.pay.strays < _FEW:
            return (
                f"No cause was found, but {self.model.pay.strays} rewards like it may be too few to learn from. {_MORE}"
            )
        return "No action or event goes with rewards like it, so it looks like chance."

    def _doubts(self, names: set[str]) -> list[str]:
        """What the reader should know about the forecasts of these nodes."""
        if isinstance(self.model, PaperModel):
            return ["This is the paper's jointly trained attention, which often names events that are no cause."]
        nodes = [*self.seen.variables, REWARD, TERMINATED]
        scores = [score for score in self.model.scores if nodes[score.target] in names]
        lines = []
        if weak := [nodes[each.target] for each in scores if each.skill is not None and each.skill < 0.3]:
            lines.append(f"Causes may be missing: the model foresees little of {listing(weak)}, unless that is chance.")
        if rare := [f"{each.events} of {nodes[each.target]}" for each in scores if 0 < each.events < _FEW]:
            lines.append(f"This rests on few events: {listing(rare)}.")
        return [*lines, self._confounded]

    @property
    def _confounded(self) -> str:
        return CONFOUNDED if isinstance(self.model, WorldModel) and not self.model.randomised else ""

    def credit(self, shares: Shares, unexplained: float) -> str:
        credit, rewards = shares.credit, self.seen.rewards
        title = f"Which actions earned the return of {number(rewards.sum())} in episode {self.episode}?"
        if not rewards.any():
            return paragraph(title, ["The episode had no reward, so there is no credit to give."])
        order, total = np.argsort(-np.abs(credit), kind="stable"), np.abs(credit).sum()
        lines, paid = [], int(np.count_nonzero(credit))
        top, dense = np.abs(credit[order[:5]]).sum(), isinstance(self.model, WorldModel) and self.model.pay.dense
        if paid > 5 and (dense or top < 0.6 * total) and not 0 < len(shares.milestones) <= _LINES:
            opening = "Every step earns a little: the" if paid > 0.8 * len(credit) else "No few actions stand out: the"
            lines.append(f"{opening} credit is spread over {paid:,} steps, and the top five hold {top / total:.0%}.")
            named = order[:3] if np.ptp(credit[order[: min(paid, 20)]]) > 1e-9 * total else order[:0]
        else:
            named = order[: min(paid, _LINES)]
            named = named[np.abs(credit[named]) >= 0.1 * np.abs(credit).max()]
        lines += [self._earned(shares, step) for step in sorted(named.tolist())]
        if len(named) and paid > len(named):
            lines.append(
                f"Together, {counted(paid - len(named), 'other step')}: {_signed(credit.sum() - credit[named].sum())}."
            )
        lines += [*self._unexplained(shares, unexplained), _untested(shares.presumed)]
        if shares.milestones or not (dense or len(shares.strays)):
            slots = np.flatnonzero(shares.graph.controlled[shares.milestones, :-3].any(axis=0))
            lines += self._doubts({*[REWARD] * bool(total), *(self.seen.variables[slot] for slot in slots)})
        return paragraph(title, lines)

    def _earned(self, shares: Shares, step: int) -> str:
        before, after = self.seen.observations[step : step + 2]
        changes = [
            {"step": step, "variable": self.seen.variables[slot], "before": before[slot], "after": after[slot]}
            for slot in np.flatnonzero(shares.graph.controlled[step, :-3])
        ]
        changes = [each for each in changes if not self._is_routine(each)]
        effect = f" ({listing([self._happened(each) for each in changes], most=2)})" if changes else ""
        return f"Step {step}, {self._action(step)}: {_signed(shares.credit[step])}{effect}."

    def _unexplained(self, shares: Shares, unexplained: float) -> list[str]:
        model, lines = self.model, []
        if len(shares.strays):
            reason = self._stray() if isinstance(model, WorldModel) else self._too_few(model.rewards)
            steps = listing([str(step) for step in shares.strays[:1000]])
            lines.append(f"The reward at step {steps} is unexplained. {reason}")
            unexplained -= self.seen.rewards[shares.strays].sum()
        if abs(unexplained) < 1e-9 * np.abs(self.seen.rewards).sum():
            return lines
        if isinstance(model, WorldModel) and model.pay.usual and not model.pay.dense:
            usual = number(model.pay.usual)
            steady = f"Unexplained: {number(unexplained)}. An ordinary step brings {usual} whatever the action"
            if model.pay.grace is not None:
                return [*lines, f"{steady}, and even the shortest episode lasted {counted(model.pay.grace, 'step')}."]
            ending = ", so what counts is when the episode ends: ask for the causes of terminated" * bool(
                self.seen.terminated[0] and not shares.credit.any()
            )
            return [*lines, f"{steady}{ending}."]
        return [*lines, f"Unexplained: {number(unexplained)}, for which no action was found to matter."]


def _untested(steps: list[int]) -> str:
    if not steps:
        return ""
    which = f"Step {steps[0]} is" if len(steps) == 1 else f"Steps {listing([str(step) for step in sorted(steps)])} are"
    return (
        f"{which} only presumed to be needed: the agent never succeeded without doing the like, but hardly tried. "
        "More random actions, or fitting with the environment, would settle it."
    )


def _signed(value: float) -> str:
    return "+" * bool(value > 0) + number(value)
