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


def assign(model: WorldModel, steps: Transitions) -> Shares:
    """For one episode."""
    past, pay = Past.of(steps), model.pay
    investigator = model.investigator(past)
    graph, (found, *_) = model.investigate(investigator, steps, REWARD_SLOT)
    expected = model.reward.mean[found.leaves]
    ordinary = np.zeros(len(steps), dtype=bool)
    if pay.dense:
        middle = np.median(steps.rewards)
        spread = (
            np.sqrt(np.average(model.reward.variance, weights=model.reward.count))
            + np.abs(steps.rewards - middle).mean()
        )
        ordinary = np.abs(steps.rewards - middle) <= 10 * spread
    paid = found.rows[(expected > pay.usual) & ~ordinary[found.rows]].tolist()
    tracer = Tracer(graph, model, past, paid)
    claims = _claims(found, tracer, ordinary[found.rows])
    # A penalty that the action would have met in the first state as well is that action's alone, and so is such a
    # reward for moving: what came between made no difference.
    same = ~model.reward.differs(found.leaves, investigator.from_start(model.reward, found.rows))
    for index in np.flatnonzero(same & found.controlled):
        if expected[index] < pay.usual or all(_steers(claim, tracer) for claim in claims[index]):
            claims[index] = []
    caused, together = _caused(model, found, claims, steps.rewards[found.rows])

    credit, owed = np.where(ordinary, steps.rewards, 0.0), defaultdict[tuple[tuple[Need, ...], int], float](float)
    milestones, presumed = set[int](), set[int]()
    for index, step in enumerate(found.rows.tolist()):
        own = claims[index]
        parts = [expected[index] - model.reward.mean[claim.reason.without[claim.place]] for claim in own]
        if ordinary[step]:
            credit[step] -= sum(parts)
        elif len(own) > 1 and abs(sum(parts) - together[index]) <= 0.2 * np.abs(parts).min():
            parts = [part + (caused[index] - sum(parts)) * abs(part) / np.abs(parts).sum() for part in parts]
        else:  # The causes act only together, so they share alike. One that worked against the reward gets none of it.
            needs = [
                need for claim, part in zip(own, parts, strict=True) if part * caused[index] > 0 for need in claim.needs
            ]
            needs += [(graph.node(step, ACTION_SLOT), False)] * bool(found.controlled[index])
            if needs and caused[index]:
                reward = graph.node(step, REWARD_SLOT)
                owed[tuple(needs), reward if reward in tracer.hunches else -1] += caused[index]
            continue
        for claim, part in zip(own, parts, strict=True):
            owed[tuple(claim.needs), -1] += part
    for key, amount in owed.items():
        _pay(credit, trace := _traced(tracer, *key), amount)
        milestones |= trace.milestones
        presumed |= {node // graph.width for node in trace.presumed} & trace.milestones
    if pay.grace is not None and not pay.dense:
        credit[pay.grace :] += pay.usual
    return Shares(credit, graph, sorted(milestones), model.stray(past, steps.rewards), sorted(presumed))


def _steers(claim: _Claim, tracer: Tracer) -> bool:
    return claim.reason.variable is not None and bool(tracer.routine[claim.reason.variable])


def _claims(found: Hypothesis, tracer: Tracer, ordinary: Array) -> list[list[_Claim]]:
    """For each reward, the sources among its direct causes that lead back to an action."""
    claims: list[list[_Claim]] = [[] for _ in found.rows]
    for reason in found.reasons:
        slot = ACTION_SLOT % tracer.width if reason.variable is None else reason.variable
        if not tracer.steered[slot]:
            continue
        own: dict[int, _Claim] = {}
        for place in np.flatnonzero(~(ordinary[reason.events] & tracer.routine[slot])).tolist():
            claim = own.setdefault(int(reason.events[place]), _Claim(reason, place))
            claim.needs.append((int(reason.causes[place]) * tracer.width + slot, reason.lasting))
        for index, claim in own.items():
            # An ordinary reward of a dense task stays at its step, unless a milestone made it what it was.
            if tracer.routine[slot] or (
                (trace := tracer.trace(tuple(claim.needs))) and (trace.milestones or not ordinary[index])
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
