import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whyrl.regression.networks import Networks, train
from whyrl.regression.polynomial import Polynomial, expand, grow
from whyrl.regression.statistics import neighbour_agreement
from whyrl.regression.tree import grow_classifier

TERMS = st.lists(st.lists(st.integers(0, 3), max_size=5).map(lambda term: tuple(sorted(term))), min_size=1, max_size=8)


@given(TERMS)
def test_a_polynomial_is_the_sum_of_its_terms(terms):
    rng = np.random.default_rng(0)
    inputs, coefficients = rng.normal(size=(4, 1500)), rng.normal(size=(2, len(terms)))
    np.testing.assert_allclose(
        Polynomial.of(terms, coefficients)(inputs), coefficients @ expand(inputs, terms), atol=1e-9
    )


def test_growing_finds_a_bare_product_despite_noise_and_outliers():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(6, 3000))
    target = inputs[0] * inputs[3] - 0.5 * inputs[1] ** 3 + rng.normal(0, 0.05, 3000) + 30 * (rng.random(3000) < 0.02)
    assert set(grow(inputs, target, range(6))[0]) == {(), (0, 3), (1, 1, 1)}


def test_a_leaf_holds_its_whole_distribution():
    inputs, target = np.repeat([[0.0, 1.0]], 100, axis=1), np.r_[[5] * 25, [7] * 75, [9] * 100]
    tree = grow_classifier(inputs, target, np.array([0]), evidence=8)
    leaves = tree.leaves(np.array([[0.0, 0.0, 1.0]]))
    assert tree.quantile(leaves, np.array([0.2, 0.3, 0.01])).tolist() == [5, 7, 9]
    assert tree.mean(leaves).tolist() == [6.5, 6.5, 9]
    assert tree.below(leaves, np.array([7, 5, 7]), inclusive=False).tolist() == [0.25, 0, 0]


def test_stacked_networks_learn_separate_functions():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-2, 2, (1, 1, 2000))
    targets = np.stack([np.sin(2 * inputs[0]), np.abs(inputs[0])])
    networks = train(
        Networks.initial(2, [1, 16, 16, 1], rng), inputs, lambda out, rows: out - targets[..., rows], 800, rng
    )
    assert np.abs(networks(inputs) - targets).mean() < 0.03


def test_neighbours_agree_on_a_function_and_not_on_noise():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2, 4000))
    agreement = neighbour_agreement(inputs, np.stack([np.sin(3 * inputs[0]), rng.normal(size=4000)]))
    assert agreement == pytest.approx([1, 0], abs=0.08)
