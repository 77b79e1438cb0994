"""Bradley-Terry ratings on the Elo scale, fitted to all matches at once."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_expit

from arena.matches.schedule import Schedule
from classifier.jit import FloatArray, IndexArray, IntArray

MEAN_RATING = 1500
_POINTS_PER_LOGIT = 400 / math.log(10)  # a lead of 400 points is odds of 10 to 1
_PRIOR_PRECISION = (_POINTS_PER_LOGIT / 600) ** 2  # a weak Gaussian prior, which keeps an unbeaten rating finite


class Ratings(NamedTuple):
    """Each entrant's rating and its standard deviation, in Elo points."""

    means: FloatArray
    deviations: FloatArray


def fit_ratings(schedule: Schedule, scores: FloatArray, wins: IntArray, meetings: IntArray) -> Ratings:
    """Fit ratings to the (entrant, opponent) counts `wins` and `meetings`. A draw counts as half a win.

    The deviations also use the flat `schedule` and its survival `scores`, (match_count, side_count).
    """
    logits = _fit_logits((meetings + wins - wins.T) / 2, meetings)
    covariance = np.linalg.inv(_compute_hessian(logits, meetings))
    # Ratings are relative, so the variance of their common offset is excluded.
    independent_variance = covariance.diagonal() - 1 / (len(wins) * _PRIOR_PRECISION)

    # Matches that share a seed are correlated, so the variance is a sandwich estimate, clustered by seed.
    groups, residuals = _compute_residuals(schedule, scores, _compute_win_probabilities(logits))
    rows = np.repeat(np.arange(len(groups)), schedule.side_count)
    seed_residuals = csr_array((residuals.ravel(), (rows, groups.ravel())), shape=(len(groups), len(wins)))
    clustered_variance = ((covariance @ (seed_residuals.T @ seed_residuals).toarray()) * covariance).sum(axis=1)
    # The fit absorbs one seed's share of that variance. Add its upper bound: the same ranking in every rotation.
    max_inflation = len(scores) / len(groups) * (schedule.side_count + 1) / 3
    absorbed_variance = independent_variance * max_inflation / np.bincount(groups.ravel())
    variance = np.maximum(clustered_variance + absorbed_variance, independent_variance)
    return Ratings(MEAN_RATING + _POINTS_PER_LOGIT * logits, _POINTS_PER_LOGIT * np.sqrt(variance))


def _compute_win_probabilities(logits: FloatArray) -> FloatArray:
    """Return the matrix of probabilities that the row's entrant beats the column's, from their `logits`."""
    return np.asarray(expit(np.subtract.outer(logits, logits)))


def _compute_hessian(logits: FloatArray, meetings: IntArray) -> FloatArray:
    """Return the Hessian of the negative log posterior at `logits`, given the pairwise match counts `meetings`."""
    probabilities = _compute_win_probabilities(logits)
    weights = meetings * probabilities * probabilities.T
    return np.asarray(np.diag(weights.sum(axis=1) + _PRIOR_PRECISION) - weights)


def _fit_logits(points: FloatArray, meetings: IntArray) -> FloatArray:
    """Return zero-mean maximum a posteriori strengths, in log-odds, for the pairwise `points` won in `meetings`."""

    def compute_loss_and_gradient(logits: FloatArray) -> tuple[float, FloatArray]:
        log_probabilities = log_expit(np.subtract.outer(logits, logits))
        loss = _PRIOR_PRECISION * logits @ logits / 2 - (points * log_probabilities).sum()
        return loss, _PRIOR_PRECISION * logits + (meetings * np.exp(log_probabilities) - points).sum(axis=1)

    solution = minimize(
        compute_loss_and_gradient,
        np.zeros(len(points)),
        method="Newton-CG",
        jac=True,
        hess=lambda logits: _compute_hessian(logits, meetings),
        options={"xtol": 1e-9},
    )
    return np.asarray(solution.x - solution.x.mean())


def _compute_residuals(
    schedule: Schedule, scores: FloatArray, win_probabilities: FloatArray
) -> tuple[IndexArray, FloatArray]:
    """Return each seed's participants and their actual minus expected points, both (seed_count, side_count)."""
    _, first_matches, match_counts = np.unique(schedule.seed_indices, return_index=True, return_counts=True)
    groups = schedule.participants[first_matches]
    # Both sums include each participant against itself, a draw whose residual is 0.
    points = sum((np.sign(scores - opponent_scores[:, None]) + 1) / 2 for opponent_scores in scores.T)
    expected = win_probabilities[groups[:, :, None], groups[:, None, :]].sum(axis=2)
    return groups, np.add.reduceat(points, first_matches) - match_counts[:, None] * expected
