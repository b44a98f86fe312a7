import random
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from worlds import Slider, balance, steer

import whyrl
from whyrl.simulation.branching import Simulator


def simulator_of(env, agent):
    loaded = whyrl.load_agent(agent, env)
    return Simulator(env, loaded.spaces, loaded)


def test_each_episode_starts_from_its_own_seed_and_marks_its_random_actions():
    env = gym.make("CartPole-v1", max_episode_steps=60)
    episodes = whyrl.record(env, balance, episodes=20, seed=7, explore=0.25)
    np.testing.assert_array_equal(episodes[3].observations[0], env.reset(seed=10)[0])
    np.testing.assert_array_equal(episodes[3].actions, whyrl.record(env, balance, 1, 10, 0.25)[0].actions)
    assert episodes.explored.mean() == pytest.approx(0.25, abs=0.04)
    for episode in episodes:
        chosen = np.array([balance(seen) for seen in episode.observations[:-1]])
        assert (chosen == episode.actions)[~episode.explored].all()


def test_nan_from_the_environment_is_named():
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda _: float("nan"))
    with pytest.raises(whyrl.WhyRLError, match='"reward" is NaN at episode 0, step 0'):
        whyrl.record(env, episodes=1)


@pytest.mark.parametrize(
    ("name", "agent"),
    [
        ("LunarLander-v3", lambda s: 2 * (s[3] < -0.3)),
        ("Pendulum-v1", lambda s: -s[2:]),
        ("BipedalWalker-v3", lambda s: np.tanh(-3 * s[[4, 6, 9, 11]])),
        ("FrozenLake-v1", lambda _: 3),
    ],
)
def test_a_branch_with_the_recorded_action_is_the_recorded_episode(name, agent):
    simulator = simulator_of(gym.make(name), agent)
    episode = whyrl.record(simulator.env, agent, episodes=2, seed=4)[1]
    assert simulator.replays(episode, 20)
    assert not simulator.replays(replace(episode, seed=6), 20)
    np.testing.assert_array_equal(
        simulator.branch(episode, 20, episode.actions[20], 1).observations, episode.observations[20:]
    )


class OwnGenerator(Slider):
    def reset(self, *, seed=None, options=None):
        self.dice = random.Random(seed)
        return super().reset(seed=seed)

    def move(self, x, wind, action):
        return (x + self.dice.random(), wind), 0, False


class GlobalGenerator(Slider):
    def reset(self, *, seed=None, options=None):
        random.seed(seed)
        return super().reset(seed=seed)

    def move(self, x, wind, action):
        return (x + random.random(), wind), 0, False


@pytest.mark.parametrize("env", [Slider(noise=0.1), OwnGenerator(), GlobalGenerator()])
def test_luck_is_shared_between_branches_and_differs_between_rollouts(env):
    simulator, episode = simulator_of(env, steer), whyrl.record(env, steer, episodes=1)[0]
    before = random.getstate()
    first, again, other = (simulator.branch(episode, 4, np.array(0), 1, luck).observations for luck in (1, 1, 2))
    assert (first == again).all() and (first[0] == other[0]).all() and first[1, 0] != other[1, 0]
    assert simulator.meets_chance(episode, 4, np.array(0), 1)
    assert random.getstate() == before


def test_a_world_without_chance_is_known_as_such():
    episode = whyrl.record(Slider(), steer, episodes=1)[0]
    assert not simulator_of(Slider(), steer).meets_chance(episode, 4, np.array(0), 1)
