from functools import cache

import numpy as np
import puzzles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import whyrl
from whyrl.episodes.transitions import Transitions
from whyrl.hindsight.credit import assign
from whyrl.hindsight.events import ACTION_SLOT, REWARD_SLOT, EventGraph
from whyrl.hindsight.fitting import fit_world_model
from whyrl.hindsight.tracing import without_loops

PUZZLES = {
    "a door that needs a key": puzzles.Corridor(),
    "an unseen action, 20 steps before": puzzles.Bell(),
    "an unseen action, at any time before": puzzles.Latch(),
    "a first action that may change nothing": puzzles.Forecast(),
    "an unseen first action": puzzles.Forecast(shown=False),
    "causes that add up": puzzles.Levers(),
    "either of two causes": puzzles.Either(),
    "a count": puzzles.Mine(),
    "repeated and negative rewards": puzzles.Courier(),
    "a continuous mediator": puzzles.Kiln(),
    "a delayed jump": puzzles.Dose(),
    "repairs": puzzles.Machine(),
    "a chancy reward": puzzles.Gamble(),
}


@cache
def model_of(env):
    episodes = whyrl.record(env, episodes=20_000 // env.limit)
    return fit_world_model(episodes.variables, Transitions.of(episodes), np.random.default_rng(0))


def held_out(env, count=30):
    for seed in range(10**6, 10**6 + count):
        episode = whyrl.record(env, episodes=1, seed=seed)
        yield episode, assign(model_of(env), Transitions.of(episode)).credit


def scripted(env, actions):
    """The credit of an episode with these actions, by name, and then the first action until it ends."""
    model, plan = model_of(env), iter(actions.split())
    episode = whyrl.record(env, lambda _: env.actions.index(next(plan, env.actions[0])), episodes=1)
    return assign(model, Transitions.of(episode)).credit


@pytest.mark.parametrize("name", PUZZLES)
def test_credit_goes_to_the_actions_that_earned_it(name):
    env, right, total, found = PUZZLES[name], 0, 0, []
    model_of(env)
    for episode, credit in held_out(env):
        earned = [step for step in env.earned if step is not None] if episode.rewards.any() else []
        right, total = right + np.abs(credit[earned]).sum(), total + np.abs(credit).sum()
        found += list(np.abs(credit[earned]) > 0.2)
    assert right / total > 0.94
    assert len(found) >= 8 and np.mean(found) > 0.94


@pytest.mark.parametrize("lamp_pays", [False, True])
def test_a_reward_that_no_action_caused_earns_nothing(lamp_pays):
    env = puzzles.Lottery(lamp_pays=lamp_pays)
    episodes, credits = zip(*held_out(env), strict=True)
    assert sum(episode.returns[0] for episode in episodes) >= 5
    assert not np.concatenate(credits).any()


def test_what_would_have_come_anyway_is_left_out():
    env = PUZZLES["causes that add up"]
    model_of(env)
    for episode, credit in held_out(env):
        assert episode.returns[0] - credit.sum() == pytest.approx(5)
        assert [credit[step] for step in env.worth] == pytest.approx(list(env.worth.values()), rel=0.05)


def test_loops_and_useless_presses_earn_nothing():
    #          0     1    2    3   4    5     6     7    8     9     10  11  12  13    14
    actions = "right left left use drop use right right use right use use use right right"
    credit = scripted(PUZZLES["a door that needs a key"], actions)
    assert credit[[5, 12]] == pytest.approx([0.48, 0.48])
    assert not credit[[0, 1, 3, 4, 8, 10, 11]].any()
    assert (credit[[2, 6, 7, 9, 13, 14]] > 0).all()


def test_a_penalty_is_its_own_actions_and_the_step_cost_is_nobodys():
    credit = scripted(PUZZLES["repeated and negative rewards"], "right kick right right handle left left left handle")
    assert credit[[1, 4, 8]] == pytest.approx([-2, 4.8, 4.8])
    assert not credit[9:].any()


def test_an_untested_prerequisite_is_presumed_and_a_refuted_one_is_not():
    env = puzzles.Corridor()

    def ritual(seen):
        position, key, door, lever = seen
        goal = 0 if not key else 2 if not lever else 3 if not door else 5
        return 2 if position == goal else int(position < goal)

    log = whyrl.record(env, ritual, episodes=30)
    mixed = log.with_episodes([*log, *whyrl.record(env, episodes=100, seed=100)])
    alone, tested = (
        assign(fit_world_model(log.variables, Transitions.of(each), np.random.default_rng(0)), Transitions.of(log[:1]))
        for each in (log, mixed)
    )
    key, lever, door = np.flatnonzero(log[0].actions == 2)
    assert {key, door} <= set(alone.milestones) and {key, lever} <= set(alone.presumed)
    assert tested.milestones == [key, door] and not tested.presumed


@given(st.lists(st.integers(0, 5), min_size=1, max_size=40))
@settings(derandomize=True)
def test_cutting_out_loops_leaves_a_connected_way_without_repeats(values):
    kept = without_loops(values)
    way = [values[0], *(values[index + 1] for index in kept)]
    assert [values[index] for index in kept] == way[:-1]
    assert len(set(way)) == len(way) and way[-1] == values[-1]


def test_equation_1_by_level_with_its_cut_off():
    # Each step's event causes the next one's, and the last causes the reward. Those of even steps are controlled.
    controlled = np.zeros((6, 4), dtype=bool)
    controlled[::2, 0] = True
    effects, causes = [*range(4, 24, 4), 5 * 4 + REWARD_SLOT % 4], [*range(0, 20, 4), 20]
    graph = EventGraph.of(controlled, [np.array([effects, causes, [0] * 6])])
    rewards = np.array([0, 0, 0, 0, 0, 2.0])
    assert graph.redistributed(rewards, 0.5) == pytest.approx([0, 0, 0.125, 0, 0.5, 0])
    assert graph.redistributed(-rewards, 0.8) == pytest.approx(-2 * np.array([0.8**6, 0, 0.8**4, 0, 0.8**2, 0]))
    assert graph.redistributed(rewards, 0.5, whole=True) == pytest.approx([0, 0, 0.4, 0, 1.6, 0])
    assert graph.controlled[:, ACTION_SLOT].all()
