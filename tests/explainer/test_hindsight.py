import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import puzzles
import pytest
import worlds
from hypothesis import given, settings
from hypothesis import strategies as st

import whyrl
from whyrl.agents.lights_player import player
from whyrl.episodes.actions import ContinuousActions, DiscreteActions
from whyrl.episodes.data import Episode
from whyrl.explainer.graph_file import graph_document
from whyrl.explainer.hindsight_fitting import fit_hindsight
from whyrl.explainer.knowledge import Knowledge
from whyrl.explainer.looking_back import answer_causes, answer_credit

CHAIN = "whyrl/LightsChain-v0"


def mixed(env, agent=player, random=200, scripted=60):
    log = whyrl.record(env, agent, episodes=scripted, explore=0.4)
    return log.with_episodes([*log, *whyrl.record(env, episodes=random, seed=1000)])


@pytest.fixture(scope="module")
def chain():
    """Fitted on a log alone, and asked about greedy episodes that it has not seen."""
    return whyrl.fit(mixed(CHAIN), hindsight=True).about(whyrl.record(CHAIN, player, episodes=3, seed=5000))


def presses(episode):
    return np.flatnonzero(
        (np.diff(episode.observations[:, 3:6], axis=0) != 0).any(axis=1) & (episode.actions == 3)
    ).tolist()


def test_the_causes_of_the_reward_are_the_true_ones(chain):
    env = gym.make(CHAIN)
    episode = whyrl.record(env, player, episodes=1, seed=5000)[0]
    truth = {(event.step, event.variable): event for event in env.unwrapped.true_graph()}
    result = chain.causes(0, len(episode) - 1)
    events = result.events
    assert events[0] | {"causes": None} == {
        **{"step": len(episode) - 1, "variable": "reward", "before": 0, "after": 1},
        **{"controlled": False, "level": 0, "presumed": False, "causes": None},
    }
    for event in events:
        true = truth[event["step"], event["variable"]]
        assert event["controlled"] == true.controlled
        assert all(events[cause]["level"] <= event["level"] + 1 for cause in event["causes"])
        if not event["controlled"]:
            assert [(events[cause]["step"], events[cause]["variable"]) for cause in event["causes"]] == [*true.causes]
    assert sum(event["variable"].endswith(("light", "button")) for event in events) == 8
    assert "green_light became on, because green_button became pressed" in result.text
    assert json.loads(json.dumps(result.to_dict()))["events"] == events
    assert chain.causes(0, len(episode) - 1, "Terminated").events[1:] == events[1:]


def test_credit_and_equation_1(chain):
    result, steps = chain.credit(1), presses(chain.episodes[1])
    assert result.milestones == steps and [result.credit[step] for step in steps] == pytest.approx([0.32] * 3)
    assert sum(result.credit) + result.unexplained == pytest.approx(1) and result.unexplained == 0
    assert [result.redistributed[step] for step in steps] == pytest.approx([0.8**8, 0.8**5, 0.8**2])
    assert [chain.credit(1, beta=0.5).redistributed[step] for step in steps] == [0, 0, 0.25]
    assert f"Step {steps[0]}, toggle: +0.32 (green_button became pressed)." in result.text


def test_delays_join_the_graph_and_the_chain_of_a_why(chain):
    delayed = {(edge["source"], edge["target"], edge["delay"]) for edge in chain.graph.edges if edge["delay"] > 1}
    assert delayed == {(f"{colour}_button", f"{colour}_light", 7) for colour in ("green", "red", "yellow")}
    why = chain.why(0, presses(chain.episodes[0])[0])
    assert "green_light 7 steps later, then red_button, then red_light" in why.text
    assert {"green_light", "red_light", "yellow_light"} <= set(why.intermediate) and "reward" in why.rewards
    assert {"green_light", "yellow_light"} <= set(chain.check().hidden_state)


def test_verdicts_keep_the_hidden_timers(chain):
    first, _, last = presses(chain.episodes[0])
    assert chain.why_not("turn_left", 0, first).verdict == "same"
    missed = chain.why_not("turn_left", 0, first, hold=110)
    assert (missed.verdict, missed.source) == ("worse", "model") and missed.return_gap["estimate"] == pytest.approx(
        -1, abs=0.05
    )
    # After the last press the reward is on its way, although the observation is as far from it as ever.
    assert chain.why_not("turn_left", 0, last + 1, hold=110).verdict == "same"
    assert chain.why_not("toggle", observation=chain.episodes[0].observations[last + 1]).verdict == "unknown"


@pytest.mark.filterwarnings("ignore::whyrl.WhyRLWarning")
def test_a_graph_with_delays_can_be_given_back(chain):
    again = whyrl.fit(mixed(CHAIN, random=20, scripted=20), graph=graph_document(chain.graph))
    assert [edge for edge in again.graph.edges if edge["delay"] > 1] == [e for e in chain.graph.edges if e["delay"] > 1]


def test_an_unseen_action_is_a_delayed_edge_and_an_event():
    env = puzzles.Bell()
    explainer = whyrl.fit(whyrl.record(env, episodes=150), hindsight=True)
    assert {"source": "action", "target": "reward", "actions": ["ring"], "delay": 21} in explainer.graph.edges
    episode = int(explainer.episodes.returns.argmax())
    step = int(explainer.episodes[episode].rewards.argmax())
    cause = explainer.causes(episode, step).events[1]
    assert (cause["step"], cause["variable"], cause["after"], cause["controlled"]) == (
        step - 20,
        "action",
        "ring",
        True,
    )
    assert whyrl.fit(explainer.episodes[:30], graph=explainer.graph).graph.parents["reward"].count("action") == 1


def test_the_door_on_the_way_is_among_the_causes():
    env = puzzles.Corridor()
    explainer = whyrl.fit(whyrl.record(env, episodes=150), hindsight=True)
    episode = int(explainer.episodes.returns.argmax())
    named = {event["variable"] for event in explainer.causes(episode, len(explainer.episodes[episode]) - 1).events}
    assert named == {"reward", "position", "door", "key"}


def test_too_few_rewards_get_a_message_and_other_events_are_still_learned():
    with pytest.warns(whyrl.WhyRLWarning, match="Too few rewards"):
        explainer = whyrl.fit(mixed(CHAIN, random=60, scripted=2), hindsight=True)
    episode = explainer.episodes[0]
    causes, credit = explainer.causes(0, len(episode) - 1), explainer.credit(0)
    assert len(causes.events) == 1 and "Too few rewards" in causes.text
    assert not any(credit.credit) and credit.unexplained == 1 and "Too few rewards" in credit.text
    lit = presses(episode)[0] + 7
    assert explainer.causes(0, lit, "green_light").events[1]["variable"] == "green_button"


def test_a_dense_reward_is_called_that():
    episodes = whyrl.record("Pendulum-v1", episodes=15)
    result = whyrl.fit(episodes, hindsight=True).credit(0)
    assert "Every step earns a little" in result.text and not result.milestones
    assert sum(result.credit) == pytest.approx(episodes.returns[0])


def test_staying_alive_is_earned_and_the_end_has_causes():
    episodes = whyrl.record("CartPole-v1", episodes=200)
    explainer, longest = whyrl.fit(episodes, hindsight=True), int(episodes.lengths.argmax())
    assert explainer.credit(longest).unexplained == episodes.lengths.min()
    assert explainer.causes(longest, episodes.lengths.max() - 1, "terminated").events[1]["variable"] == "pole_angle"


def test_pictures_become_objects(tmp_path):
    env = gym.make("whyrl/LightsChainPixels-v0")
    episodes = mixed(env, lambda _: player(env.unwrapped.state), random=100, scripted=40)
    assert episodes.variables == [] and episodes[0].pictures[0].shape == (64, 64, 3)
    whyrl.fit(episodes, hindsight=True).save(tmp_path / "model")
    explainer = whyrl.load(tmp_path / "model")
    assert np.array_equal(explainer.episodes[3].pictures[:], episodes[3].pictures[:])
    fresh = whyrl.record(env, lambda _: player(env.unwrapped.state), episodes=1, seed=7000)
    assert explainer.about(fresh).credit(0).milestones == presses(whyrl.record(CHAIN, player, 1, 7000)[0])
    with pytest.raises(whyrl.WhyRLError, match="cannot hold pictures"):
        episodes.save(tmp_path / "log.csv")


def test_a_grid_in_a_dict_becomes_objects():
    wrappers = pytest.importorskip("minigrid.wrappers")
    episodes = whyrl.record(wrappers.FullyObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0")), episodes=130)
    explainer = whyrl.fit(episodes, hindsight=True)
    for index in np.flatnonzero(episodes.terminated):
        pick_up, toggle = 3, 5
        assert {pick_up, toggle} <= set(episodes[index].actions[np.argsort(explainer.credit(index).credit)[-5:]])
    assert episodes.terminated.sum() >= 8


def test_the_model_file_keeps_it_all(chain, tmp_path):
    chain.save(tmp_path / "model")
    golden = whyrl.load(Path(__file__).parents[1] / "data" / "model-2.zip")
    assert golden.credit(0).milestones == presses(golden.episodes[0])
    loaded, last = whyrl.load(tmp_path / "model"), len(chain.episodes[0]) - 1
    for ask in (lambda e: e.credit(0), lambda e: e.causes(0, last), lambda e: e.check(), lambda e: e.why(0, 2)):
        assert ask(loaded).to_dict() == ask(chain).to_dict()
    skills = {entry["variable"]: entry["skill"] for entry in loaded.check().hindsight}
    assert skills["reward"] == skills["green_light"] == 1


def test_bad_questions_name_the_cause(chain):
    last = len(chain.episodes[0]) - 1
    for ask, message in [
        (lambda: chain.causes(0, 0), f"no reward at step 0 of episode 0. Try step {last}"),
        (lambda: chain.causes(0, 0, "red_light"), "red_light does not change at step 0"),
        (lambda: chain.causes(0, last, "red_lihgt"), 'Did you mean "red_light"'),
        (lambda: chain.causes(0, last + 1), "No step"),
        (lambda: chain.credit(3), "No episode 3"),
        (lambda: chain.credit(0, beta=2), "beta is above 0"),
        (lambda: chain.about(whyrl.record("CartPole-v1", episodes=1)), "other variables"),
        (lambda: whyrl.fit(whyrl.record(worlds.Slider(), episodes=10)).credit(0), "hindsight=True"),
    ]:
        with pytest.raises(whyrl.WhyRLError, match=message):
            ask()


def test_the_papers_model_learns_a_delayed_cause(tmp_path):
    pytest.importorskip("torch")
    episodes = whyrl.record(puzzles.Fuse(), episodes=300)
    whyrl.fit(episodes, hindsight=True, method="paper").save(tmp_path / "model")
    explainer, found = whyrl.load(tmp_path / "model"), []
    for index in np.flatnonzero(episodes.terminated)[:20]:
        last = len(episodes[index]) - 1
        events = explainer.causes(index, last, "bang").events
        found.append(
            (last - 3, "lit") in [(events[cause]["step"], events[cause]["variable"]) for cause in events[0]["causes"]]
        )
        result = explainer.credit(index)
        assert sum(result.credit) + result.unexplained == pytest.approx(1)
    assert np.mean(found) > 0.8 and "paper's jointly trained" in explainer.causes(index, last, "bang").text


def test_the_discrete_vae_tells_events_apart(monkeypatch):
    training = pytest.importorskip("whyrl.hindsight.paper.training")
    monkeypatch.setattr(training, "_MOST_ROUNDS", 2)
    episodes = whyrl.record("whyrl/LightsOneTurnsAllPixels-v0", episodes=4)
    model = training.fit_paper_model(episodes, seed=0, window=8)
    log = training._Log.of(model._networks, episodes, model.coding(training.Transitions.of(episodes)))
    assert len(log.events) > 20 and model.explain(episodes[:1]).controlled.shape[0] == len(episodes[0])


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 40), st.booleans())
@settings(max_examples=25, deadline=None, derandomize=True)
@pytest.mark.filterwarnings("ignore::whyrl.WhyRLWarning")
def test_on_any_log_credit_adds_up_and_causes_come_first(seed, count, longest, continuous):
    rng = np.random.default_rng(seed)
    action_set = ContinuousActions(("push",), (-1.0,), (1.0,)) if continuous else DiscreteActions(("a", "b", "c"))

    def episode():
        length = int(rng.integers(1, longest + 1))
        actions = action_set.random(rng, length)
        pushes = np.r_[0, actions.ravel() if continuous else actions - 1]
        walk = np.cumsum(pushes)
        seen = np.c_[walk, np.maximum.accumulate(walk > 1), rng.integers(3, size=length + 1), np.ones(length + 1)]
        rewards = rng.choice([0, 1, 3]) * seen[1:, seed % 3] - (seed % 2) * rng.normal(size=length)
        return Episode(seen, actions, rewards, np.ones(length, dtype=bool), bool(seen[-1, 1]), not seen[-1, 1])

    episodes = whyrl.Episodes.join([episode() for _ in range(count)], variables=[*"wxyz"], action_set=action_set)
    knowledge = Knowledge(episodes, None, None, 0, 0, fit_hindsight(episodes, None, False, 0))
    for index, each in enumerate(episodes[:5]):
        result = answer_credit(knowledge, index, 0.8)
        assert len(result.credit) == len(result.redistributed) == len(each)
        assert sum(result.credit) + result.unexplained == pytest.approx(each.rewards.sum(), abs=1e-9)
        for step in np.flatnonzero(each.rewards)[-2:]:
            events = answer_causes(knowledge, index, step, "reward").events
            assert all(events[cause]["step"] <= event["step"] for event in events for cause in event["causes"])


def test_a_press_that_always_came_first_is_presumed_for_a_reward_that_comes_by_itself():
    episodes = whyrl.record("whyrl/LightsIndependent-v0", player, episodes=60, explore=0.15)
    result = whyrl.fit(episodes, hindsight=True).credit(0)
    assert result.milestones == presses(episodes[0]) and result.milestones[0] in result.presumed
    assert "only presumed to be needed" in result.text


def test_distractors_are_nobodys_parent_and_nobodys_cause():
    env = gym.make(CHAIN, distractors=8, noise=0.1, simultaneous=True)
    explainer = whyrl.fit(mixed(env, random=100), hindsight=True)
    assert {"heading", "action"} <= set(explainer.graph.parents["x"])
    assert explainer.graph.parents["distractor_1"] == ["distractor_1"]
    episode, result = explainer.episodes[0], explainer.credit(0)
    assert not any("distractor" in event["variable"] for event in explainer.causes(0, len(episode) - 1).events)
    assert result.milestones == presses(episode) and sum(result.credit) == pytest.approx(1, abs=0.1)
