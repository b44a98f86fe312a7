from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor
from worlds import Base, Slider, World, planner

import whyrl
from whyrl.influence.potential import Potential

CARTPOLE = {
    "cart_position": {"cart_position", "cart_velocity"},
    "cart_velocity": {"cart_velocity", "pole_angle", "pole_angular_velocity", "action"},
    "pole_angle": {"pole_angle", "pole_angular_velocity"},
    "pole_angular_velocity": {"pole_angle", "pole_angular_velocity", "action"},
}


def test_cartpoles_graph_is_found_exactly(cartpole):
    parents = cartpole.graph.parents
    assert {name: set(parents[name]) for name in CARTPOLE} == CARTPOLE
    assert parents["reward"] == [] and "pole_angle" in parents["terminated"]


def test_sensor_noise_adds_no_edge_and_hides_only_the_faintest():
    episodes = whyrl.record("CartPole-v1", episodes=400)
    seen = episodes.observations
    blurred = seen + 0.01 * seen.std(axis=0) * np.random.default_rng(0).normal(size=seen.shape)
    parents = whyrl.fit(replace(episodes, observations=blurred)).graph.parents
    wrong = {(source, name) for name, true in CARTPOLE.items() for source in true ^ set(parents[name])}
    assert wrong <= {("pole_angular_velocity", "cart_velocity")}


def test_edges_carry_the_actions_under_which_they_hold():
    graph = whyrl.fit(whyrl.record(Base(), episodes=150, variables=Base.variables, actions=Base.actions)).graph
    assert {(e["source"], e["target"], *e["actions"]) for e in graph.edges if e["source"] != e["target"]} == {
        ("workers", "depots", "build_depot"),
        ("workers", "barracks", "build_barracks"),
        ("depots", "marines", "train"),
        ("barracks", "marines", "train"),
        ("marines", "destroyed", "attack"),
        ("marines", "reward", "attack"),
    }
    assert graph.heads["train"] == ["marines"]


def test_a_counterfactual_keeps_the_steps_own_noise():
    episodes = whyrl.record(Slider(noise=0.1), episodes=100)
    answer = whyrl.fit(episodes).why_not((episodes[2].actions[5] + 1) % 3, 2, 5)
    shift = 0.2 * ((episodes[2].actions[5] + 1) % 3 - episodes[2].actions[5])
    assert answer.next["actual"]["obs_0"] == episodes[2].observations[6, 0]
    assert answer.next["foil"]["obs_0"] == pytest.approx(episodes[2].observations[6, 0] + shift, abs=0.015)


def test_a_wall_stops_the_car():
    episodes = whyrl.record("MountainCar-v0", lambda seen: 2 * int(seen[1] > 0), episodes=40, explore=0.1)
    explainer = whyrl.fit(episodes)
    episode, step = next(
        (i, t) for i, e in enumerate(episodes) for t in np.flatnonzero(e.observations[1:, 0] < -1.1999)
    )
    assert explainer.why_not("coast", episode, step).next["foil"] == {"position": pytest.approx(-1.2), "velocity": 0}
    assert max(entry["relative_error"] for entry in explainer.check().equations[:2]) < 5e-3


def test_slipping_on_a_grid_never_moves_diagonally():
    env = gym.make("FrozenLake-v1")
    equations = whyrl.fit(whyrl.record(env, planner(env), episodes=300, explore=0.3))._knowledge.model.equations
    states, levels = np.tile([2.0, 1.0], (300, 1)), np.random.default_rng(0).uniform(0.01, 0.99, (2, 300))
    moves = equations.advance(states, equations.frame.inputs(states, np.ones(300, dtype=int)), levels) - states
    assert {tuple(move) for move in moves} == {(0, -1), (1, 0), (0, 1)}


class Shaped(World):
    size, action_space = 2, gym.spaces.Discrete(4)

    def start(self):
        return self.np_random.uniform(-1, 1, 2)

    def move(self, x, y, action):
        moved = (
            np.array([x, y])
            + 0.05 * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)][action])
            + self.np_random.normal(0, 0.05, 2)
        )
        return moved, 10 * (np.hypot(x, y) - np.hypot(*moved)) - 0.1 * (action == 0), False


def test_a_shaped_reward_is_fitted_as_a_potential():
    explainer = whyrl.fit(whyrl.record(Shaped(), episodes=300))
    assert isinstance(explainer._knowledge.model.equations.reward, Potential)
    assert explainer.check().equations[2]["relative_error"] < 0.05


@pytest.fixture(scope="module")
def random_slider():
    return whyrl.record(Slider(), episodes=60)


@pytest.mark.parametrize("learner", [None, "tree", "mlp", KNeighborsRegressor(2)])
def test_the_papers_learners_and_any_regressor(random_slider, tmp_path, learner):
    explainer = whyrl.fit(random_slider, method="paper", learner=learner)
    answer = explainer.why_not(2, observation=[0.5, 0.1])
    assert answer.next["foil"]["obs_0"] == pytest.approx(0.7, abs=0.05)
    if isinstance(learner, KNeighborsRegressor):
        with pytest.raises(whyrl.WhyRLError, match=r"KNeighborsRegressor.*cannot be saved"):
            explainer.save(tmp_path / "model")
        assert not list(tmp_path.iterdir())
    else:
        explainer.save(tmp_path / "model")
        assert whyrl.load(tmp_path / "model").why_not(2, observation=[0.5, 0.1]) == answer
