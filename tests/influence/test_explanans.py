"""Definitions 3 to 6 on Figure 1 and Example 1 of Madumal et al."""

from whyrl.influence.explanans import (
    Difference,
    Explanans,
    causal_order,
    chain_contrast,
    counterfactual_instantiation,
    explanans,
)
from whyrl.influence.graph import Edge, InfluenceGraph

ARMY = ["A_n", "A_h", "A_l", "E_l"]
FIGURE_1 = InfluenceGraph(
    variables=["W", "S", "B", *ARMY, "D_u", "D_b"],
    actions=["A_s", "A_b", "A_m", "A_a"],
    links=[
        Edge("W", "S", ("A_s",)),
        Edge("W", "B", ("A_b",)),
        Edge("S", "A_n", ("A_m",)),
        Edge("B", "A_n", ("A_m",)),
        *(Edge(source, target, ("A_a",)) for source in ARMY for target in ("D_u", "D_b")),
    ],
    heads={"A_s": ["S"], "A_b": ["B"], "A_m": ["A_n"], "A_a": ["D_u", "D_b"]},
    goals=["D_u", "D_b"],
)
STATE = {"W": 12, "S": 1, "B": 2, "A_n": 22, "A_h": 1, "A_l": 0, "E_l": 0, "D_u": 10, "D_b": 7}


def equations(state, action):
    """Any equations that give the example's numbers will do."""
    return (
        state
        | {
            "A_s": {"S": state["W"] / 4},
            "A_b": {"B": state["W"] / 6},
            "A_m": {"A_n": min(11 * state["B"], 30 * state["S"])},
            "A_a": {"D_u": state["A_n"] - 12, "D_b": state["A_n"] - 15},
        }[action]
    )


def test_the_explanans_of_building_a_supply_depot():
    assert explanans(FIGURE_1, ["A_s"], STATE) == Explanans({"S": 1}, {"A_n": 22}, {"A_n": 22}, {"D_u": 10, "D_b": 7})


def test_the_minimal_explanans_leaves_out_the_middle_of_a_long_chain():
    links = [Edge(source, target, ("go",)) for source, target in ["ab", "bc", "cd", "de", "zd", "bx"]]
    graph = InfluenceGraph(list("abcdezx"), ["go"], links, {"go": ["b"]}, ["e"])
    chain = graph.chain(["go"])
    assert (chain.heads, chain.intermediate, chain.predecessors, chain.rewards) == (["b"], ["c", "d"], ["d"], ["e"])


def test_example_1():
    assert counterfactual_instantiation(FIGURE_1, equations, STATE, "A_s") == STATE | {"S": 3}
    assert chain_contrast(FIGURE_1, equations, STATE, "A_s", "A_b") == [Difference("S", 1, actual=3, foil=1)]


def test_a_difference_travels_down_the_chain():
    found = chain_contrast(FIGURE_1, equations, STATE | {"B": 1, "A_n": 11}, "A_s", "A_b")
    assert {each.variable: (each.after, each.actual, each.foil) for each in found} == {
        "S": (1, 3, 1),
        "B": (1, 1, 2),
        "A_n": (2, 11, 22),
        "D_u": (3, -1, 10),
        "D_b": (3, -4, 7),
    }


def test_a_graph_with_feedback_has_no_causal_order():
    links = [*FIGURE_1.links, Edge("A_n", "W", ("A_m",))]
    assert (
        causal_order(InfluenceGraph(FIGURE_1.variables, FIGURE_1.actions, links, FIGURE_1.heads, FIGURE_1.goals))
        is None
    )
