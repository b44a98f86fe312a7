"""From episodes to an explanatory world model, by either method."""

import warnings

import numpy as np

from whyrl.episodes.data import Episodes
from whyrl.episodes.transitions import Transitions
from whyrl.errors import WhyRLWarning, require
from whyrl.explainer.knowledge import Hindsight
from whyrl.hindsight.fitting import fit_world_model
from whyrl.hindsight.model import LEAST_REWARDS, WorldModel
from whyrl.hindsight.views import Grid, find_grids, seen_through


def learn_hindsight(episodes: Episodes, pictures: Grid | None, paper: bool, seed: int) -> Hindsight:
    """`pictures` is how the episodes' pictures became variables, if they did."""
    grids = find_grids(episodes)
    seen = seen_through(grids, episodes)
    if paper:
        require("torch", "torch", "The paper's explanatory world model")
        from whyrl.hindsight.paper.training import fit_paper_model

        return Hindsight(grids, fit_paper_model(seen, seed))
    backdrop = [name for grid in [*grids, pictures] if grid for name in grid.scene.backdrop]
    rng = np.random.default_rng([seed, 6])
    return Hindsight(
        grids,
        fit_world_model(seen.variables, Transitions.of(seen), rng, backdrop, pictures.blurred if pictures else ()),
    )


def fit_hindsight(episodes: Episodes, pictures: Grid | None, paper: bool, seed: int) -> Hindsight:
    """The same, with a warning if it has learned nothing of the reward for want of rewards."""
    found = learn_hindsight(episodes, pictures, paper, seed)
    rare = found.model.pay.strays if isinstance(found.model, WorldModel) else found.model.rewards
    learned = isinstance(found.model, WorldModel) and (len(found.model.reward.tests) or found.model.pay.usual)
    if not learned and rare < LEAST_REWARDS:
        warnings.warn(
            f"Too few rewards to learn their causes: the episodes hold {rare} that stand out, and it takes "
            f"{LEAST_REWARDS}. The causes of other events are learned all the same.",
            WhyRLWarning,
            stacklevel=3,
        )
    return found
