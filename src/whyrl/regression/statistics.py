"""Tests on residuals. Inputs have shape (columns, n), with the rows in the order of time."""

import numpy as np

from whyrl.arrays import Array


def significance(gains: Array) -> float:
    """The t statistic of the mean gain. Steps close in time are not independent, so it counts blocks of them."""
    sums = np.add.reduceat(gains, np.arange(0, len(gains), max(1, len(gains) // 500)))
    return float(sums.mean() * np.sqrt(len(sums)) / (sums.std() + 1e-300))


def squared_distances(points: Array, others: Array) -> Array:
    """(points, others), for arrays of shape (n, columns)."""
    distances = points @ (-2 * others.T)
    distances += np.einsum("ij,ij->i", others, others)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    return distances


def neighbour_agreement(inputs: Array, values: Array) -> Array:
    """For each row of `values` (k, n), the rank correlation between its value at a point and at the nearest other.

    It is 0 for noise and near 1 for a function of the inputs, so it tells chance from a regression's own error.
    """
    from scipy.spatial import KDTree
    from scipy.stats import rankdata

    if not len(inputs) or inputs.shape[1] < 30:
        return np.zeros(len(values))
    # The two halves are apart in time, so that a slow hidden cause does not pass for a function of the inputs.
    half = inputs.shape[1] // 2
    inputs = inputs + np.random.default_rng(0).normal(0, 1e-6, inputs.shape)  # Equal points must not share a neighbour.
    asked = np.arange(half, inputs.shape[1], max(1, half // 1000))
    _, nearest = KDTree(inputs[:, :half].T).query(inputs[:, asked].T, eps=1.0)
    ours, theirs = (rankdata(values[:, rows], axis=1) - (len(asked) + 1) / 2 for rows in (asked, nearest))
    return (ours * theirs).sum(axis=1) / np.sqrt((ours**2).sum(axis=1) * (theirs**2).sum(axis=1) + 1e-300)
