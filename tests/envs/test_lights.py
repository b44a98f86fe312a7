import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import whyrl
from whyrl.agents.lights_player import player

IDS = [name for name in gym.registry if name.startswith("whyrl/Lights")]


def played(name, seed=0, **options):
    """The steps of each variable's true events, in an episode of the scripted player."""
    env = gym.make(f"whyrl/Lights{name}-v0", **options)
    episode = whyrl.record(env, player, episodes=1, seed=seed)[0]
    events = {}
    for event in env.unwrapped.true_graph():
        events.setdefault(event.variable, []).append(event)
    return episode, events


@pytest.mark.parametrize("name", IDS)
def test_every_variant_passes_gymnasiums_check(name):
    assert len(IDS) == 6
    env = gym.make(name, render_mode="rgb_array", jitter=1, noise=0.1)
    check_env(env.unwrapped)
    env.reset(seed=0)
    assert env.render().shape == (64, 64, 3)


@pytest.mark.parametrize(("name", "share"), [("Chain", 0.016), ("Independent", 0.043), ("OneTurnsAll", 0.33)])
def test_random_play_succeeds_as_often_as_in_the_authors_environment(name, share):
    episodes = whyrl.record(f"whyrl/Lights{name}-v0", episodes=500)
    assert episodes.returns.mean() == pytest.approx(share, abs=3 * np.sqrt(share / 500))
    assert episodes.lengths.max() == 128
    changes = [(np.diff(episode.observations, axis=0) != 0).sum(axis=1).max() for episode in episodes]
    assert max(changes) == 1


def test_the_chain_and_its_delays():
    episode, events = played("Chain", delay=30)
    for colour, following in (("green", "red_button"), ("red", "yellow_button")):
        press, light = events[f"{colour}_button"][-1], events[f"{colour}_light"][0]
        assert press.controlled and not light.controlled
        assert (light.step, light.causes) == (press.step + 30, ((press.step, press.variable),))
        assert (events[following][0].step, events[following][0].causes) == (
            light.step + 1,
            ((light.step, light.variable),),
        )
    assert events["reward"][0].causes == ((len(episode) - 1, "yellow_light"),)
    assert episode.terminated and episode.rewards.tolist() == [0] * (len(episode) - 1) + [1]


def test_the_other_variants():
    assert len(played("Independent")[1]["reward"][0].causes) == 3
    events = played("OneTurnsAll")[1]
    assert events["yellow_light"][0].step == events["green_button"][0].step + 21


def test_the_options():
    delays = set()
    for seed in range(15):
        events = played("Chain", seed, jitter=1)[1]
        delays.add(events["green_light"][0].step - events["green_button"][0].step)
    assert delays == {6, 7, 8}
    env = gym.make("whyrl/LightsOneTurnsAll-v0", delay=50, distractors=4, noise=0.1, simultaneous=True)
    episodes = whyrl.record(env, episodes=20)
    assert episodes.lengths.max() == episodes.time_limit == 257 and episodes.variables[-1] == "distractor_3"
    assert np.median(np.abs(episodes.rewards)) == pytest.approx(0.067, abs=0.01)
    assert max((np.diff(episode.observations[:, :9], axis=0) != 0).sum(axis=1).max() for episode in episodes) == 2


@pytest.mark.parametrize(
    "options", [{"delay": 0}, {"variant": "ring"}, {"noise": -1}, {"pixels": True, "distractors": 1}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(whyrl.WhyRLError):
        gym.make("whyrl/LightsChain-v0", **options)
