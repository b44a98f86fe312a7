"""Time and memory through Python and the command, beside DoWhy gcm. Run it on an idle machine."""

import multiprocessing
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from common import SUBJECTS, command, load, options, show
from threadpoolctl import threadpool_limits

import whyrl
from whyrl.episodes.transitions import Transitions
from whyrl.influence.fitting import fit_equations
from whyrl.influence.frame import Frame

TRANSITIONS = 20_000


def seconds(job: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
    start = perf_counter()
    job(*arguments, **keywords)
    return perf_counter() - start


def measure(name: str, folder: Path, scratch: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    from peers import DoWhy

    env, agent = load(SUBJECTS[name], folder)
    episodes = whyrl.record(env, agent, 250 if name in ("MountainCar", "Acrobot") else 100, explore=0.2)
    episodes = episodes[: int(np.searchsorted(np.cumsum(episodes.lengths), TRANSITIONS)) + 1]
    steps, rng = Transitions.of(episodes), np.random.default_rng(0)
    whyrl.fit(episodes[:2], agent=agent)  # Neither side is charged for its imports.
    with threadpool_limits(1):
        held_out = steps.episode % 7 == 3
        equations = seconds(fit_equations, Frame.of(episodes), steps[~held_out], steps[held_out], rng)
    peer = DoWhy.fit(steps, seed=0, goals=True)
    fitting = {
        "environment": name,
        "graph and equations, s": equations,
        "DoWhy assign and fit, s": peer.seconds,
        "ratio": peer.seconds / equations,
        "whole fit, s": seconds(whyrl.fit, episodes, agent=agent),
    }
    start = perf_counter()
    explainer = whyrl.fit(episodes, env, agent)
    fitting["whole fit with probes, s"] = perf_counter() - start

    ours, theirs, why_not = [], [], []
    for index, row in enumerate(rng.choice(len(steps), 60)):
        one = steps[row : row + 1]
        foils = episodes.action_set.alternatives(one.actions[0])[:1]
        counterfactual = explainer._knowledge.model.equations.counterfactual
        ours.append(seconds(counterfactual, one.states, one.actions, one.next_states, foils))
        theirs.append(seconds(peer.counterfactual, one, foils))
        place = int(one.episode[0]), int(one.step[0])
        why_not.append(seconds(explainer.why_not, foils[0], *place, hold=(1, 10)[index % 2], simulate=False))
    explainer.save(model := scratch / "model.whyrl")
    return fitting, {
        "environment": name,
        "counterfactual, ms": 1e3 * np.median(ours),
        "DoWhy, ms": 1e3 * np.median(theirs),
        "ratio": np.median(theirs) / np.median(ours),
        "why_not median, ms": 1e3 * np.median(why_not),
        "90th percentile, ms": 1e3 * np.quantile(why_not, 0.9),
        "`whyrl why`, s": np.median([command("why", model, "-e", 3, "-t", 5 * t) for t in range(5)]),
        "`whyrl moments`, s": command("moments", model),
    }


def large(log: Path, model: Path) -> dict[str, Any]:
    """Runs in a process of its own, so that the peak memory is this job's."""
    start = perf_counter()
    episodes = whyrl.read_episodes(log)
    read = perf_counter()
    whyrl.fit(episodes).save(model)
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**20
    return {
        "transitions": f"{len(episodes.rewards):,}",
        "read, s": read - start,
        "fit and save, s": perf_counter() - read,
        "peak, GB": peak,
    }


def main() -> None:
    args = options(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for table in zip(*(measure(name, args.agents, scratch) for name in args.only), strict=True):
            show(table)
        episodes, rows = whyrl.record(*load(SUBJECTS["LunarLander"], args.agents), 1500, explore=0.2), []
        for size in (10_000, 100_000, 1_000_000):
            episodes[: int(np.searchsorted(np.cumsum(episodes.lengths), size)) + 1].save(log := scratch / "log.parquet")
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                rows.append(pool.apply(large, (log, model := scratch / "large.whyrl")))
            rows[-1]["`whyrl why`, s"] = np.median([command("why", model, "-e", 3, "-t", 5 * t) for t in range(5)])
        show(rows)
    print(f"whyrl demo: {command('demo'):.1f} s")


if __name__ == "__main__":
    main()
