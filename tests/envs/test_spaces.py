import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

import whyrl
from whyrl import WhyRLError
from whyrl.envs.spaces import Outline, Spaces

KNOWN = [
    name
    for name, spec in gym.registry.items()
    if any(family in str(spec.entry_point) for family in ("classic_control", "toy_text", "box2d"))
    and "CarRacing" not in name
]


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("name", KNOWN)
def test_a_known_environment_has_real_names_and_its_observations_survive(name):
    env = gym.make(name)
    own, (observation, _) = Spaces(env), env.reset(seed=0)
    assert not [
        word for word in (*own.variables, *own.action_set.names) if word.startswith(("obs", "action", "control"))
    ]
    np.testing.assert_array_equal(own.to_observations(own.to_rows([observation]))[0], observation)


def test_taxi_is_decoded_as_it_decodes_itself():
    env = gym.make("Taxi-v4")
    assert Spaces(env).to_rows(range(500)).tolist() == [list(env.unwrapped.decode(state)) for state in range(500)]


def test_nested_spaces_get_generic_names():
    space = spaces.Dict(
        fuel=spaces.Discrete(3, start=5), arm=spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.MultiBinary(1)])
    )
    space.seed(0)
    own, observation = Spaces(Outline(space, spaces.Discrete(2, start=-1))), space.sample()
    assert sorted(own.variables) == ["arm_0_0", "arm_0_1", "arm_1", "fuel"]
    restored = own.to_observations(own.to_rows([observation]))[0]
    assert data_equivalence(restored["arm"], observation["arm"]) and restored["fuel"] == observation["fuel"]
    assert (own.to_env_action(0), own.from_env_action(0)) == (-1, 1)


def test_a_wrapper_that_changes_the_observations_drops_the_usual_names():
    env = gym.make("MountainCar-v0")
    swapped = gym.wrappers.TransformObservation(env, lambda seen: seen[::-1], env.observation_space)
    assert Spaces(swapped).variables == ["obs_0", "obs_1"]


@pytest.mark.parametrize(
    ("env", "names", "message"),
    [
        ("MountainCar-v0", {"variables": ["a"]}, "1 variable names were given, but the environment has 2"),
        ("MountainCar-v0", {"variables": ["a", "a"]}, "used 2 times"),
        ("MountainCar-v0", {"variables": ["a", "reward"]}, 'cannot be named "reward"'),
        ("MountainCar-v0", {"actions": ["a", "b", "\x1b[2J"]}, "printable"),
        ("CartPol-v1", {}, "Did you mean"),
        (Outline(spaces.Box(0, 1, (1001,)), spaces.Discrete(2)), {}, "at most 1,000 variables"),
    ],
)
def test_bad_names_and_environments(env, names, message):
    with pytest.raises(WhyRLError, match=message):
        whyrl.record(env, episodes=1, **names)
