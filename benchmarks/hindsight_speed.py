"""The time to fit the explanatory world model, and to give an episode's credit, through Python and the command."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import gymnasium as gym
import lights
import numpy as np
from causes import rudder_credits
from common import SUBJECTS, command, load, show

import whyrl
from whyrl.agents.lights_player import player
from whyrl.explainer.hindsight_fitting import fit_hindsight
from whyrl.hindsight.views import Grid, seen_through


def timed(call: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        start = perf_counter()
        result = call()
        times.append(perf_counter() - start)
    return float(np.median(times)), result


def fitting(name: str, episodes: whyrl.Episodes) -> tuple[dict[str, Any], whyrl.Explainer]:
    grids = [Grid.of_pictures(episodes, np.random.default_rng(0))] if episodes.pictures else []
    seen = seen_through(grids, episodes)
    whole, explainer = timed(lambda: whyrl.fit(episodes, hindsight=True))
    return {
        "log": name,
        "steps": f"{len(episodes.rewards):,}",
        "world model, s": timed(lambda: fit_hindsight(seen, None, False, 0))[0],
        "whole fit, s": whole,
        "RUDDER, one setting, s": timed(lambda: rudder_credits(seen, 0))[0] / 2,
    }, explainer


def asking(name: str, explainer: whyrl.Explainer, episodes: whyrl.Episodes) -> dict[str, Any]:
    index = int((episodes.lengths * (episodes.returns != 0)).argmax())
    asked = explainer.about(episodes[index : index + 1])
    last = int(np.flatnonzero(asked.episodes.rewards)[-1])
    with tempfile.TemporaryDirectory() as folder:
        asked.save(model := Path(folder) / "model")
        return {
            "episode": name,
            "steps": f"{last + 1:,}",
            "credit, ms": 1e3 * timed(lambda: asked.credit(0), 5)[0],
            "causes, ms": 1e3 * timed(lambda: asked.causes(0, last), 5)[0],
            "`whyrl credit`, s": command("credit", model, "-e", 0),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=Path, required=True, help="a clone of DLR-RM/rl-trained-agents")
    lander = load(SUBJECTS["LunarLander"], parser.parse_args().agents)
    logs = {
        f"Chain, {setting}": lights.log(lights.make("Chain", setting), 0, 100_000, 50)
        for setting in ("delay 7", "cluttered, delay 7", "pixels")
    }
    logs |= {"Taxi": whyrl.record("Taxi-v4", episodes=510), "LunarLander": whyrl.record(*lander, 142, explore=0.2)}
    fitted = {name: fitting(name, episodes) for name, episodes in logs.items()}
    show([row for row, _ in fitted.values()])
    rows = [asking("LunarLander", fitted["LunarLander"][1], logs["LunarLander"])]
    for length in (1000, 10_000):
        env = gym.make("whyrl/LightsChain-v0", delay=length // 3 - 10)
        explainer = whyrl.fit(whyrl.record(env, player, 12, explore=0.5), hindsight=True)
        rows.append(asking("Chain, one reward", explainer, explainer.episodes))
    for length in (1000, 10_000, 100_000):
        # Without drop-offs it never ends, and every fifth step is a penalty.
        rng = np.random.default_rng(0)
        episodes = whyrl.record(gym.make("Taxi-v4", max_episode_steps=length), lambda _, r=rng: r.integers(5), 1)
        rows.append(asking("Taxi, many penalties", fitted["Taxi"][1], episodes))
    show(rows)


if __name__ == "__main__":
    main()
