"""Handing each reward, less what would have come anyway, to the actions that earned it."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.transitions import Transitions
from whyrl.hindsight.events import ACTION_SLOT, REWARD_SLOT, EventGraph
from whyrl.hindsight.evidence import Past
from whyrl.hindsight.hypotheses import Hypothesis, Reason
from whyrl.hindsight.model import WorldModel
from whyrl.hindsight.tracing import Need, Trace, Tracer

MOVES_SHARE = 0.04
"""Of a reward with milestones, what the steering between them gets in all: there were many other ways to steer."""

Owed = dict[tuple[tuple[Need, ...], int], float]
"""The amount for each set of direct causes, with the reward's node if it has presumed causes too."""


@dataclass(frozen=True, eq=False)
class Shares:
    credit: Array  # (steps,)
    graph: EventGraph
    milestones: list[int]  # the steps that earned their credit by more than steering
    strays: Array  # the steps whose reward the model has learned nothing about
    presumed: list[int]  # the milestones that no evidence showed to be needed


@dataclass(eq=False)
class _Claim:
    """The causes of one reward that come from one source."""

    reason: Reason
    place: int  # in the reason's arrays
    needs: list[Need] = field(default_factory=list)

    def part(self, model: WorldModel, leaf: int) -> float:
        """How much less the reward would have been without this source alone."""
        return float(model.reward.mean[leaf] - model.reward.mean[self.reason.without[self.place]])


def assign(model: WorldModel, steps: Transitions) -> Shares:
    """For one episode."""
    past, pay = Past.of(steps), model.pay
    investigator = model.investigator(past)
    graph, (found, *_) = model.investigate(investigator, steps, REWARD_SLOT)
    paid = [] if pay.dense else found.rows[model.reward.mean[found.leaves] > pay.usual].tolist()
    tracer, kept = Tracer(graph, model, past, paid), steps.rewards * pay.dense
    claims = _claims(found, tracer, pay.dense)
    owed: Owed = defaultdict(float)
    if pay.dense:
        for step, own, leaf in zip(found.rows, claims, found.leaves, strict=True):
            for claim in own:
                owed[tuple(claim.needs), -1] += (part := claim.part(model, leaf))
                kept[step] -= part
    else:
        # A penalty that the action would have met in the first state as well is that action's alone, and so is such a
        # reward for moving: what came between made no difference.
        same = ~model.reward.differs(found.leaves, investigator.from_start(model.reward, found.rows))
        for index in np.flatnonzero(same & found.controlled):
            if model.reward.mean[found.leaves[index]] < pay.usual or all(
                _steers(each, tracer) for each in claims[index]
            ):
                claims[index] = []
        _divide(model, found, claims, steps.rewards[found.rows], tracer, owed)

    credit, milestones, presumed = _spread(kept), set[int](), set[int]()
    for key, amount in owed.items():
        _pay(credit, trace := _traced(tracer, *key), amount)
        milestones |= trace.milestones
        presumed |= {node // graph.width for node in trace.presumed} & trace.milestones
    if pay.grace is not None and not pay.dense:
        credit[pay.grace :] += pay.usual
    strays = np.empty(0, dtype=int) if pay.dense else model.stray(past, steps.rewards)
    return Shares(credit, graph, sorted(milestones), strays, sorted(presumed))


def _spread(rewards: Array) -> Array:
    """In a dense task each step keeps its reward, but a large last one, as for a crash, was earned by the whole way."""
    credit = rewards.copy()
    if len(rewards) > 1 and abs(rewards[-1]) > 10 * np.abs(rewards[:-1]).mean():
        credit[-1] = 0
        credit += rewards[-1] / len(rewards)
    return credit


def _divide(
    model: WorldModel, found: Hypothesis, claims: list[list[_Claim]], rewards: Array, tracer: Tracer, owed: Owed
) -> None:
    """Causes whose effects add up each get their own. Causes that act only together share alike."""
    caused, together = (each.tolist() for each in _caused(model, found, claims, rewards))
    for index, (step, own) in enumerate(zip(found.rows.tolist(), claims, strict=True)):
        parts = [claim.part(model, found.leaves[index]) for claim in own]
        sizes = [abs(part) for part in parts]
        if len(own) > 1 and abs(sum(parts) - together[index]) < 0.2 * min(sizes):
            for claim, part in zip(own, parts, strict=True):
                owed[tuple(claim.needs), -1] += part + (caused[index] - sum(parts)) * abs(part) / sum(sizes)
            continue
        # A cause that worked against the reward gets none of it.
        needs = [
            need for claim, part in zip(own, parts, strict=True) if part * caused[index] > 0 for need in claim.needs
        ]
        needs += [(tracer.graph.node(step, ACTION_SLOT), False)] * bool(found.controlled[index])
        if needs and caused[index]:
            reward = tracer.graph.node(step, REWARD_SLOT)
            owed[tuple(needs), reward if reward in tracer.hunches else -1] += caused[index]


def _steers(claim: _Claim, tracer: Tracer) -> bool:
    return claim.reason.variable is not None and bool(tracer.routine[claim.reason.variable])


def _claims(found: Hypothesis, tracer: Tracer, dense: bool) -> list[list[_Claim]]:
    """For each reward, the sources among its direct causes that lead back to an action, or if `dense` a milestone."""
    claims: list[list[_Claim]] = [[] for _ in found.rows]
    for reason in found.reasons:
        slot = ACTION_SLOT % tracer.width if reason.variable is None else reason.variable
        if not tracer.steered[slot] or (dense and tracer.routine[slot]):
            continue
        own: dict[int, _Claim] = {}
        for place, (index, cause) in enumerate(zip(reason.events.tolist(), reason.causes.tolist(), strict=True)):
            own.setdefault(index, _Claim(reason, place)).needs.append((cause * tracer.width + slot, reason.lasting))
        for index, claim in own.items():
            if tracer.routine[slot] or (
                (trace := tracer.trace(tuple(claim.needs))) and (trace.milestones or not dense)
            ):
                claims[index].append(claim)
    return claims


def _caused(model: WorldModel, found: Hypothesis, claims: list[list[_Claim]], rewards: Array) -> tuple[Array, Array]:
    """The part of each reward that the actions brought, and what the forecast loses without all of its causes.

    What would have come anyway is the usual reward, unless all that the agent could have had lies to one side of it.
    Then it is what would have come without the agent's changes.
    """
    reward, usual = model.reward, model.pay.usual
    undone = found.evidence.copy()
    options = np.tile(found.leaves, (max(map(len, claims), default=0), 1))
    for index, own in enumerate(claims):
        for order, claim in enumerate(own):
            undone[claim.reason.columns, index] = claim.reason.undone[:, claim.place]
            options[order, index] = claim.reason.without[claim.place]
    without = reward.leaves(undone)
    options = np.vstack([without, options, np.where(found.controlled, found.otherwise, found.leaves), found.leaves])
    amounts = np.where(reward.differs(options, np.array(model.pay.leaf)), reward.mean[options], usual)
    anyway, expected = np.clip(usual, amounts.min(axis=0), amounts.max(axis=0)), reward.mean[found.leaves]
    anyway = np.where((anyway != usual) & np.array([bool(own) for own in claims], dtype=bool), amounts[0], anyway)
    # Luck in the size of a reward is the agent's too, but not noise that every step has.
    nearest = options[np.abs(amounts - anyway).argmin(axis=0), np.arange(len(rewards))]
    noise = np.minimum(reward.variance[nearest] / (reward.variance[found.leaves] + 1e-300), 1)
    own_luck = np.where(noise < 0.5, 1 - noise, 0) * (anyway != expected)
    return expected - anyway + own_luck * (rewards - expected), expected - reward.mean[without]


def _traced(tracer: Tracer, needs: tuple[Need, ...], reward: int) -> Trace:
    """A step that a reward needed the action of is a milestone, unless that action was a plain move."""
    trace = tracer.trace(needs, reward)
    step, slot = divmod(needs[-1][0], tracer.width)
    if slot == ACTION_SLOT % tracer.width and tracer.is_move(step) and step not in tracer.trace(needs[:-1]).milestones:
        return Trace(trace.milestones - {step}, trace.moves | {step}, presumed=trace.presumed)
    return trace


def _pay(credit: Array, trace: Trace, amount: float) -> None:
    share = MOVES_SHARE if trace.milestones and trace.moves else float(bool(trace.moves))
    for steps, part in ((trace.milestones, 1 - share), (trace.moves, share)):
        if steps:
            credit[list(steps)] += amount * part / len(steps)
