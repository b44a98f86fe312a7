from pathlib import Path

import gymnasium as gym
import pytest
from hypothesis import settings
from worlds import Slider, balance, steer

import whyrl

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_addoption(parser):
    default = Path(__file__).parents[2] / "shared" / "data" / "agents"
    parser.addoption("--agents", type=Path, default=default, help="a clone of DLR-RM/rl-trained-agents")


@pytest.fixture(scope="session")
def zoo(request):
    folder = request.config.getoption("--agents")
    if not folder.is_dir():
        pytest.skip("no folder of trained agents; pass --agents")
    return folder


@pytest.fixture(scope="session")
def slider():
    """An explainer with the simulator and the agent."""
    names = {"variables": ["x", "wind"], "actions": ["left", "stay", "right"]}
    return whyrl.fit(whyrl.record(Slider(), steer, episodes=60, **names), Slider(), steer)


@pytest.fixture(scope="session")
def slider_file(slider, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "slider.whyrl"
    slider.save(path)
    return path


@pytest.fixture(scope="session")
def cartpole():
    env = gym.make("CartPole-v1", max_episode_steps=100)
    return whyrl.fit(whyrl.record(env, balance, episodes=40), env, balance)
