"""What the forecasts add up to: how rewards are paid, which variables the agent steers, and the usual causes."""

from dataclasses import replace

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.transitions import Transitions
from whyrl.hindsight.evidence import Past
from whyrl.hindsight.forecast import Forecast
from whyrl.hindsight.hypotheses import Hypothesis
from whyrl.hindsight.model import Pay, Relation, WorldModel
from whyrl.hindsight.presuming import presume
from whyrl.hindsight.variables import Variable

_EXPLAINED = 300  # events of each kind
_USUAL = 0.2
_Sample = tuple[Hypothesis, int]  # with the number of events that it is a sample of
_SAMPLED = 8000  # steps


def describe(model: WorldModel, steps: Transitions, past: Past, rng: np.random.Generator) -> WorldModel:
    model = replace(model, pay=_usual_pay(model, steps, past))
    investigator, found = model.investigator(past), dict[int, list[_Sample]]()

    def sample(forecast: Forecast, rows: Array) -> _Sample:
        return investigator.explain(forecast, np.sort(rng.permutation(rows)[:_EXPLAINED])), len(rows)

    for forecast in model.forecasts:
        found.setdefault(forecast.target, []).append(sample(forecast, model.events(investigator, forecast, steps)))
    control = {target: _share(own, [each.controlled for each, _ in own]) for target, own in found.items()}
    relations = []
    for target, own in found.items():
        usual = _relations(target, own, steps)
        if target < len(model.variables) and model.variables[target].continuous:
            # Only a jump can come on time. What seems to time the smaller changes is the forks' own error.
            changes = np.abs(past.after[:, target] - past.before[:, target])
            jumps = sample(own[0][0].forecast, np.flatnonzero(changes > 10 * np.median(changes)))
            timed = [each for each in _relations(target, [jumps], steps) if each.timed and each.share > 0.25]
            usual = [
                replace(each, timed=False) for each in usual if each.source not in [t.source for t in timed]
            ] + timed
        relations += usual
    variables = _with_roles(model, steps, control, relations)
    steered = steered_by_actions(relations, [target for target, share in control.items() if share > 0.05])
    pay = replace(
        model.pay,
        dense=_is_dense(model, steps, past, steered),
        grace=_grace(model, steps) if len(variables) + 1 in steered else None,
        strays=len(model.stray(past, steps.rewards)),
    )
    model = replace(model, variables=variables, pay=pay, relations=relations)
    hypotheses = [each for own in found.values() for each, _ in own]
    own_doing = [index for index, each in enumerate(hypotheses) if _is_own_doing(each, control)]
    return replace(model, presumptions=presume(model, investigator, steps, own_doing))


def _is_own_doing(found: Hypothesis, control: dict[int, float]) -> bool:
    """Whether the step's action mostly brings the events about, by itself or through a change in the same step."""
    controlled = found.controlled.copy()
    for reason in found.reasons:
        if reason.variable is not None and control.get(reason.variable, 0) > 0.5:
            controlled[reason.events[reason.causes == found.rows[reason.events]]] = True
    return 2 * int(controlled.sum()) > len(controlled)


def _usual_pay(model: WorldModel, steps: Transitions, past: Past) -> Pay:
    """Of the rewards that are common, the one nearest to nothing."""
    reward = model.reward
    common = np.flatnonzero(reward.count >= min(0.05 * reward.count.sum(), reward.count.max()))
    leaf = int(common[np.abs(reward.mean[common]).argmin()])
    rewards = steps.rewards[reward(past, np.arange(len(past))) == leaf]
    if np.mean(rewards == np.median(rewards)) > 0.7:  # The exceptions are no part of the steady pay.
        return Pay(float(np.median(rewards)), leaf)
    sure = abs(rewards.mean()) > 4 * rewards.std() / np.sqrt(len(rewards))
    return Pay(float(rewards.mean()) if sure else 0.0, leaf, noisy=True)


def _share(own: list[_Sample], flags: list[Array]) -> float:
    """Over all of a target's events, from the samples of each kind."""
    total = sum(count for _, count in own)
    return sum(float(each.mean()) * count / total for each, (_, count) in zip(flags, own, strict=True) if count)


def _relations(target: int, own: list[_Sample], steps: Transitions) -> list[Relation]:
    """A source counts if it is a usual cause of any one kind of the target's events."""
    relations = []
    for source in dict.fromkeys(reason.variable for each, _ in own for reason in each.reasons):
        reasons = [[reason for reason in each.reasons if reason.variable == source] for each, _ in own]
        flags = [
            np.isin(np.arange(len(each.rows)), [event for reason in some for event in reason.events])
            for (each, _), some in zip(own, reasons, strict=True)
        ]
        if any(each.sum() >= max(3, _USUAL * len(each)) for each in flags):
            pairs = [(each, reason) for (each, _), some in zip(own, reasons, strict=True) for reason in some]
            causes = np.concatenate([reason.causes for _, reason in pairs])
            lags = np.concatenate([each.rows[reason.events] for each, reason in pairs]) - causes
            early, middle, late = np.quantile(lags, [0.25, 0.5, 0.75])
            timed = sum(len(reason.events) for _, reason in pairs if reason.timed) > len(causes) / 2
            timed &= source is None or bool(late - early <= 3 + middle / 2)
            named = np.unique(steps.actions[causes]).tolist() if source is None and steps.actions.ndim == 1 else []
            relations.append(Relation(source, target, _share(own, flags), int(middle), timed, tuple(named)))
    return relations


def steered_by_actions(relations: list[Relation], controlled: list[int]) -> list[int]:
    """The targets that the actions reach."""
    reached = [*controlled, *(relation.target for relation in relations if relation.source is None)]
    for source in reached:
        reached += {each.target for each in relations if each.source == source and each.target not in reached}
    return reached


def _with_roles(
    model: WorldModel, steps: Transitions, control: dict[int, float], relations: list[Relation]
) -> list[Variable]:
    variables, one_hot = list(model.variables), _one_hot(model.variables, steps)
    starts = np.flatnonzero(np.r_[steps.step, 0] == 0)
    some = steps[: starts[min(int(np.searchsorted(starts, _SAMPLED)), len(starts) - 1)]]
    investigator, episode, free = model.investigator(Past.of(some)), np.cumsum(some.step == 0) - 1, []
    for index, variable in enumerate(variables):
        sources = [each.source for each in relations if each.target == index and each.source is not None]
        # A flag that merely follows continuous variables, as ground contact does, is steered with them.
        follows = control.get(index, 0) <= 0.5 and any(model.variables[source].continuous for source in sources)
        if variable.continuous or follows or variable.routine:
            variables[index] = replace(variable, routine=True)
        elif control.get(index, 0) > 0.5:
            choices = np.bincount(episode[investigator.choices(index)[0]], minlength=episode[-1] + 1)
            ease = float(choices.sum() / len(some))
            routine = index in one_hot or _is_position(
                variable, steps.states[:, index], steps.next_states[:, index], ease
            )
            variables[index] = replace(
                variable, routine=routine, forced=bool(not routine and np.mean(choices == 1) > 0.95)
            )
            free += [index] * bool(ease > 0.8)
    # What can be set at any time, and decides which way a position moves, is a heading.
    for each in relations:
        if each.source in free and each.target < len(variables) and not (moved := variables[each.target]).continuous:
            assert each.source is not None
            variables[each.source] = (
                replace(variables[each.source], routine=True) if moved.routine else variables[each.source]
            )
    return variables


def _is_position(variable: Variable, before: Array, after: Array, ease: float) -> bool:
    """Whether it goes up and down a ladder of values. `ease` is the share of steps at which an action could move it."""
    before, after = before[before != after], after[before != after]
    if not variable.stepped:
        ranks = np.searchsorted(variable.levels, [before, after])
        every_rung = len(np.unique(ranks, axis=1).T) == 2 * (len(variable.levels) - 1)
        return len(variable.levels) > 2 and every_rung and bool((np.abs(np.diff(ranks, axis=0)) == 1).all())
    rising = np.mean(variable.outcomes(before, after) > 0)
    return ease >= (0.05 if 0.02 < rising < 0.98 else 0.5)


def _one_hot(variables: list[Variable], steps: Transitions) -> list[int]:
    """The variables in runs of four or more flags of which exactly one is set, which are one position between them."""
    members: list[int] = []
    total, start = np.zeros(len(steps)), 0
    for index, variable in enumerate(variables):
        total += steps.states[:, index]
        if not np.isin(variable.levels, (0, 1)).all() or variable.continuous:
            total, start = np.zeros(len(steps)), index + 1
            continue
        while total.max() > 1:
            total, start = total - steps.states[:, start], start + 1
        if total.min() == 1 and index - start >= 3:
            members += range(start, index + 1)
    return members


def _is_dense(model: WorldModel, steps: Transitions, past: Past, steered: list[int]) -> bool:
    """Whether ordinary rewards take ever new values, and follow the action or continuous variables that it moves."""
    rows = np.arange(0, len(steps), len(steps) // 5000 + 1)
    rewards, expected = steps.rewards[rows], model.reward.mean[model.reward(past, rows)]
    bounds = np.quantile(rewards, [0.05, 0.95])
    if len(np.unique(rewards)) < len(rows) / 4 or not np.ptp(expected.clip(*bounds)):
        return False
    continuous = {index for index in steered if index < len(model.variables) and model.variables[index].continuous}
    follows = any(continuous & set(column.variables) for column in model.reward.columns)
    follows |= steps.actions.ndim > 1 and any(column.kind == "action" for column in model.reward.columns)
    return bool(follows and np.corrcoef(rewards.clip(*bounds), expected.clip(*bounds))[0, 1] > 0.4)


def _grace(model: WorldModel, steps: Transitions) -> int | None:
    """Steady pay has to be earned if the episode can end, for nothing, by what the agent does."""
    endings = steps.terminated
    if model.pay.usual > 0 and endings.any() and np.median(steps.rewards[endings]) <= model.pay.usual * 1.01:
        return int(steps.step[endings].min()) + 1
    return None
