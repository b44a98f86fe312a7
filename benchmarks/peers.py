"""The peers, each set up as its own documentation advises."""

import time
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from dowhy import gcm

from whyrl.episodes.transitions import Transitions

gcm.config.disable_progress_bars()


@dataclass
class DoWhy:
    """An invertible structural causal model over two time slices, with automatically assigned mechanisms."""

    model: Any
    seconds: float

    @staticmethod
    def table(steps: Transitions) -> pd.DataFrame:
        columns = {f"now{index}": values for index, values in enumerate(steps.states.T)}
        columns |= {f"next{index}": values for index, values in enumerate(steps.next_states.T)}
        return pd.DataFrame(
            {**columns, "action": DoWhy.cells(steps.actions), "reward": steps.rewards, "ended": steps.terminated * 1.0}
        )

    @staticmethod
    def cells(actions: np.ndarray) -> np.ndarray:
        """Text makes DoWhy treat an action as categorical."""
        return actions.astype(str) if actions.ndim == 1 else actions[:, 0]

    @classmethod
    def fit(cls, steps: Transitions, seed: int, parents: list[list[str]] | None = None, goals: bool = False) -> "DoWhy":
        """Without `parents`, each next value depends on the whole state and the action. `goals` adds reward and end."""
        gcm.util.general.set_random_seed(seed)
        table, count = cls.table(steps), steps.states.shape[1]
        everything = [*(f"now{index}" for index in range(count)), "action"]
        graph = nx.DiGraph(
            (parent, f"next{i}") for i in range(count) for parent in (parents[i] if parents else everything)
        )
        graph.add_nodes_from(everything)
        graph.add_edges_from((parent, goal) for goal in ("reward", "ended") for parent in everything if goals)
        model, start = gcm.InvertibleStructuralCausalModel(graph), time.perf_counter()
        gcm.auto.assign_causal_mechanisms(model, table)
        gcm.fit(model, table)
        return cls(model, time.perf_counter() - start)

    def counterfactual(self, steps: Transitions, foils: np.ndarray) -> np.ndarray:
        cells = iter(self.cells(foils))  # DoWhy calls the intervention once for each row, in order.
        table = self.table(steps)[list(self.model.graph.nodes)]
        found = gcm.counterfactual_samples(self.model, {"action": lambda _: next(cells)}, table)
        return found[[f"next{index}" for index in range(steps.states.shape[1])]].to_numpy(float)
