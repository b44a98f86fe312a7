"""The milestones that a training run found, as a result."""

from collections import defaultdict
from typing import Any

import numpy as np

from whyrl.episodes.transitions import Transitions
from whyrl.errors import WhyRLError
from whyrl.explainer.results import Entry, Milestones
from whyrl.explainer.wording import counted, number, paragraph, value_of
from whyrl.hindsight.credit import assign
from whyrl.hindsight.model import LEAST_REWARDS, WorldModel
from whyrl.training.coach import Coach

_EPISODES = 30


def find_milestones(coach: Coach) -> Milestones:
    """From the credit of the latest episodes that earned any."""
    if not (finished := coach.experience.finished):
        raise WhyRLError("No episode has ended yet, so there are no milestones. Train for longer.")
    hindsight, pictures = coach.learned()
    if not isinstance(model := hindsight.model, WorldModel):
        raise WhyRLError("Milestones come from the default world model, and this run was given the paper's.")
    found: dict[tuple[Any, ...], list[tuple[int, int, float]]] = defaultdict(list)
    seen, earning = coach.seen(coach.experience.joined(finished[-20 * _EPISODES :]), (hindsight, pictures)), 0
    for index in reversed(range(len(seen))):
        if model.pay.dense or earning == _EPISODES:
            break
        steps = Transitions.of(seen[index : index + 1])
        shares = assign(model, steps)
        earning += bool((shares.credit > 0).any())
        for step in (step for step in shares.milestones if shares.credit[step] > 0):
            changed = [
                slot for slot in np.flatnonzero(shares.graph.controlled[step, :-3]) if not model.variables[slot].routine
            ]
            change = (
                (seen.variables[changed[0]], float(steps.next_states[step, changed[0]])) if changed else (None, None)
            )
            found[seen.action_set.describe(steps.actions[step]), *change].append((index, step, shares.credit[step]))
    entries: list[Entry] = []
    for (action, variable, value), cases in found.items():
        episodes, when, credit = np.array(cases).T
        share, step = len(set(episodes)) / earning, int(np.median(when))
        entries.append(
            {
                "action": action,
                "variable": variable,
                "value": value,
                "share": share,
                "step": step,
                "credit": float(credit.mean()),
            }
        )
    entries = sorted((each for each in entries if each["share"] >= 0.1), key=lambda each: each["step"])
    lines = [
        f"Near step {each['step']}, {each['action']}"
        + (
            f" takes {each['variable']} to {value_of(seen, each['variable'], each['value'])}"
            if each["variable"]
            else ""
        )
        + f": credit {number(each['credit'])}, in {each['share']:.0%} of them."
        for each in entries
    ]
    if not lines:
        return Milestones(f"No milestones were found: {_why_none(model, earning)}.", [])
    return Milestones(paragraph(f"The milestones of the last {counted(earning, 'rewarded episode')}:", lines), entries)


def _why_none(model: WorldModel, earning: int) -> str:
    if model.pay.dense or model.pay.grace is not None:
        return "every step earns a little"
    if earning:
        return "the reward is earned by steering alone"
    return f"no reward has been traced to an action, which takes at least {LEAST_REWARDS} rewards"
