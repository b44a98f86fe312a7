"""Why did a reinforcement learning agent do that, and how far can the answer be trusted?"""

from typing import TYPE_CHECKING, Any

from whyrl.agents.loading import load_agent
from whyrl.episodes.data import Episodes
from whyrl.episodes.reading import read_episodes
from whyrl.errors import WhyRLError, WhyRLWarning, require
from whyrl.explainer.explainer import Explainer, load
from whyrl.explainer.fitting import fit
from whyrl.simulation.recording import record
from whyrl.training.wrapper import CreditWrapper

if TYPE_CHECKING:
    from whyrl.training.ppo import CreditPPO

__all__ = [
    "CreditPPO",
    "CreditWrapper",
    "Episodes",
    "Explainer",
    "WhyRLError",
    "WhyRLWarning",
    "fit",
    "load",
    "load_agent",
    "read_episodes",
    "record",
]


def __getattr__(name: str) -> Any:
    """CreditPPO loads torch, so it is imported only when asked for."""
    if name != "CreditPPO":
        raise AttributeError(f"module 'whyrl' has no attribute {name!r}")
    require("stable_baselines3", "sb3", "CreditPPO")
    from whyrl.training.ppo import CreditPPO

    return CreditPPO
