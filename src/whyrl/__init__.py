"""Why did a reinforcement learning agent do that, and how far can the answer be trusted?"""

from whyrl.agents.loading import load_agent
from whyrl.episodes.data import Episodes
from whyrl.episodes.reading import read_episodes
from whyrl.errors import WhyRLError, WhyRLWarning
from whyrl.explainer.explainer import Explainer, load
from whyrl.explainer.fitting import fit
from whyrl.simulation.recording import record

__all__ = [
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
