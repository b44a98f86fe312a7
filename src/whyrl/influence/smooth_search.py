"""Discovering the parents of a continuous target. Inputs have shape (columns, n), in the order of time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whyrl.arrays import Array
from whyrl.regression.polynomial import EXACT, Polynomial, Term, expand, grow, invert, solve
from whyrl.regression.statistics import neighbour_agreement, significance

Group = tuple[int, ...]
"""Columns that are kept or dropped together: one variable, or all the columns of the action."""

_SIGNIFICANT = 2.5  # On the paired loss, whose t statistic is half of the coefficient's.


@dataclass(frozen=True, eq=False)
class Fit:
    """A polynomial for one target, with the rows that it was fitted to."""

    inputs: Array
    target: Array
    terms: list[Term]
    weights: Array
    movement: float  # the size of what there is to predict: a variable's usual change, or a reward's spread
    extra: tuple[int, ...] = ()  # parents that matter where the polynomial fails, although they are in no term

    @cached_property
    def basis(self) -> Array:
        return expand(self.inputs, self.terms)

    @cached_property
    def coefficients(self) -> Array:
        return solve(self.basis, self.target, self.weights)

    @cached_property
    def residuals(self) -> Array:
        return self.target - self.coefficients @ self.basis

    @property
    def polynomial(self) -> Polynomial:
        return Polynomial.of(self.terms, self.coefficients)

    @property
    def columns(self) -> list[int]:
        return sorted({column for term in self.terms for column in term}.union(self.extra))

    @cached_property
    def error(self) -> float:
        """The robust mean square error, but no less than rounding."""
        return float(np.mean(self.weights * self.residuals**2) + EXACT**2 * np.mean(self.target**2) + 1e-200)

    @property
    def exact(self) -> bool:
        return bool(np.mean(self.residuals**2) <= (10 * EXACT) ** 2 * np.mean(self.target**2))

    @cached_property
    def patterns(self) -> Array:
        """How far the residuals, and then their sizes, are still a function of the parents; from 0 to 1."""
        residuals = np.stack([self.residuals, np.abs(self.residuals)])
        return neighbour_agreement(self.inputs[self.columns], residuals).clip(0, 1)

    @cached_property
    def incomplete(self) -> bool:
        """Whether the residuals are more than plain noise, and large enough for a network to be worth its time."""
        if self.exact or np.abs(self.residuals).mean() < 1e-4 * self.movement:
            return False
        return bool(self.patterns.max() > 0.1 or np.mean(self.residuals**2) > 10 * np.median(self.residuals**2))

    @cached_property
    def slopes(self) -> Array:
        """(columns,): the mean slope of the polynomial along each input."""
        slopes, some = np.zeros(len(self.inputs)), self.inputs[:, :: max(1, len(self.target) // 500)]
        for term, coefficient in zip(self.terms, self.coefficients, strict=True):
            for cut, column in enumerate(term):
                slopes[column] += coefficient * expand(some, [term[:cut] + term[cut + 1 :]]).mean()
        return slopes

    @cached_property
    def _gram(self) -> Array:
        return (self.basis * self.weights) @ self.basis.T

    def gains(self, group: Group) -> Array:
        """(n,): how much larger each robust square error would be if the polynomial were refitted without the group."""
        gone = np.array([bool(set(term) & set(group)) for term in self.terms])
        shift = self.coefficients * gone
        shift[~gone] = -invert(self._gram[np.ix_(~gone, ~gone)]) @ (self._gram[~gone] @ shift)
        return self.weights * ((self.residuals + shift @ self.basis) ** 2 - self.residuals**2)

    def without(self, group: Group) -> "Fit":
        return replace(self, terms=[term for term in self.terms if not set(term) & set(group)])


def search(inputs: Array, target: Array, movement: float, columns: Sequence[int], start: Sequence[Term] = ()) -> Fit:
    if not columns:
        return Fit(inputs, target, [()], np.ones(len(target)), movement)
    return Fit(inputs, target, *grow(inputs, target, columns, start), movement)


def sensor_noise(fits: dict[int, Fit], follows: Array) -> Array:
    """(columns,): the variance of each variable's measurement error, in standard units.

    A measurement error enters one residual as the target and the next as an input, with the opposite sign.
    """
    variances = np.zeros(len(next(iter(fits.values())).inputs))
    if follows.sum() < 30:
        return variances
    for column, fit in fits.items():
        spread, slope = fit.target.std(), fit.slopes[column]
        if not spread:
            continue
        residuals = fit.residuals * fit.weights / spread
        products = -(residuals * np.roll(residuals, 1))[follows] * np.sign(slope)
        if abs(slope) > 0.2 * spread and significance(products) > 4:
            variances[column] = products.mean() * spread / abs(slope)
    return variances


def prune(fit: Fit, groups: Sequence[Group], noise: Array) -> Fit:
    """Drop each group that explains no more than chance, the polynomial's own error or sensor noise would let it."""
    dropped, pattern = False, float(fit.patterns[0])
    while True:
        present = [group for group in groups if set(group) & set(fit.columns)]
        margins = [_margin(fit, group, pattern, noise) for group in present]
        if not present or min(margins) > 1:
            break
        fit, dropped = fit.without(present[int(np.argmin(margins))]), True
    fit = search(fit.inputs, fit.target, fit.movement, fit.columns, fit.terms) if dropped else fit
    # In a nearly exact fit, a column can stand in for a few high powers of the true parents. Give those a chance.
    for group in groups:
        if set(group) & set(fit.columns) and fit.error + fit.gains(group).mean() < 1e-6 * fit.movement**2:
            others = [column for column in fit.columns if column not in group]
            reduced = search(fit.inputs, fit.target, fit.movement, others, fit.without(group).terms)
            fit = reduced if reduced.error < 2 * fit.error else fit
    return fit


def _margin(fit: Fit, group: Group, pattern: float, noise: Array) -> float:
    """Above 1 if the group is needed. `pattern` is how far the residuals are a function of the parents."""
    gains = fit.gains(group)
    # Anything correlated with the parents can mend part of the polynomial's own error, or of their sensors'.
    allowance = (pattern**2 if pattern > 0.2 else 1e-6) * fit.error + 3 * _denoising(fit, group, noise)
    surely = gains.mean() > 10 * fit.error  # However few the steps that show it.
    return min(float(gains.mean() / allowance), np.inf if surely else significance(gains) / _SIGNIFICANT)


def _denoising(fit: Fit, group: Group, noise: Array) -> float:
    """What a group gains only by telling the true values of the other parents, which their sensors blur."""
    if not noise.any():
        return 0.0
    blur = noise * fit.slopes
    blur[list(group)] = 0

    def recovered(columns: list[int]) -> float:
        covariance = np.atleast_2d(np.cov(fit.inputs[columns])) if columns else np.zeros((0, 0))
        return float(blur[columns] @ np.linalg.pinv(covariance, rcond=1e-10) @ blur[columns])

    return max(0.0, recovered(fit.columns) - recovered([column for column in fit.columns if column not in group]))
