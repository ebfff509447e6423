"""The scaling law RMSE² = floor² + a / rowsᵇ + c / parametersᵈ, and its three estimators.

`ScalingLaw` fits all five constants to a grid of sizes and architectures. `fit_floor_and_rate` fits the row term to
many sizes of one width. `fit_learning_curve` extrapolates the row term from only four sizes.

The law describes the mean loss. For classification, the log loss replaces RMSE², and its floor replaces floor².
"""

from typing import NamedTuple

import numpy as np
from scipy import special

Values = float | np.ndarray
REFIT_COUNT = 200  # for a bootstrap interval

MIN_EXPONENT = 0.05
MAX_EXPONENT = 5.0
INITIAL_EXPONENTS = (0.5, 2.0)
OUTLIER_THRESHOLD = 0.1  # residual in log RMSE above which a point's influence on the fit stops growing
NEGLIGIBLE_FRACTION = 0.01  # a term below this fraction of every squared error has no identifiable exponent

MAX_RATE = 2.5
MIN_SQUARED_FLOOR = 1e-6  # relative to the largest squared error. The optimizer approaches 0 without reaching it

CURVE_FRACTIONS = (1 / 8, 1 / 4, 1 / 2, 1)  # of the training rows, at which a learning curve is measured
FORECAST_CONFIDENCE = 0.9
FORECAST_DRAW_COUNT = 4000
# The range that benchmarks/backtest.py covers: the multiple of the training rows, and their count.
MAX_ROW_FACTOR = 4
MIN_FORECAST_ROWS = 60
REDUCIBLE_FRACTION_GRID = np.linspace(0, 1, 201)
BASELINE_EXPONENT_GRID = np.linspace(0.6, 1.4, 17)
NET_EXPONENT_GRID = np.linspace(1.0, 2.2, 17)  # a small net of a fixed size saturates sooner than the baselines
# The misspecification of a point's log RMSE: a constant, and a term that grows with its distance from the last point.
MISFIT_STD = 0.005
MISFIT_STD_PER_DECREASE = 0.1
# The same for the forecast's log RMSE at MAX_ROW_FACTOR.
DRIFT_STD = 0.025
DRIFT_STD_PER_DECREASE = 0.18
DOWNWARD_DRIFT_FACTOR = 2  # curves fall below the law more often than they stall above it


def compute_log_rmse(squared_floor: Values, *terms: tuple[Values, Values, Values]) -> np.ndarray:
    """Evaluate the law. Each term is (count, coefficient, exponent), where the count is of rows or parameters."""
    return np.log(squared_floor + sum(coefficient * count**-exponent for count, coefficient, exponent in terms)) / 2


class ScalingLaw:
    """The law in rows and parameters, fitted by robust least squares on the log RMSE."""

    def __init__(
        self, counts: np.ndarray, errors: np.ndarray, warm_start: "ScalingLaw | None" = None, error_exponent: int = 1
    ) -> None:
        """Fit the mean errors[point] at counts[point, (rows, parameters)].

        `warm_start` is a law on similar errors, whose constants initialize the fit. An error is the root of the
        mean loss to the power `error_exponent`.
        """
        from scipy.optimize import least_squares  # slow to import

        self.error_exponent = error_exponent
        rmse = errors ** (1 / error_exponent)
        # Relative to the geometric means, all five constants have a similar magnitude.
        self._count_scale = np.exp(np.log(counts).mean(axis=0))
        self._rmse_scale = np.exp(np.log(rmse).mean())
        self._counts = counts / self._count_scale
        log_rmse = np.log(rmse / self._rmse_scale)

        def compute_residuals(constants: np.ndarray) -> np.ndarray:
            return _evaluate_law(constants, self._counts) - log_rmse

        if warm_start:
            initial_constants = [warm_start._constants]
        else:
            initial_constants = [np.array([0.1, 0.4, exponent, 0.4, exponent]) for exponent in INITIAL_EXPONENTS]
        options = {
            "jac": self._compute_jacobian,
            "bounds": ([0, 0, MIN_EXPONENT, 0, MIN_EXPONENT], [np.inf, np.inf, MAX_EXPONENT, np.inf, MAX_EXPONENT]),
            "loss": "soft_l1",
            "f_scale": OUTLIER_THRESHOLD,
            "x_scale": "jac",
        }
        fits = [least_squares(compute_residuals, constants, **options) for constants in initial_constants]
        self._constants: np.ndarray = min(fits, key=lambda fit: fit.cost).x  # floor², a, b, c, d

    def predict_errors(self, counts: np.ndarray) -> np.ndarray:
        rmse = self._rmse_scale * np.exp(_evaluate_law(self._constants, counts / self._count_scale))
        return rmse**self.error_exponent

    @property
    def floor(self) -> float:
        """The irreducible error. A negligible value becomes 0, since the optimizer only approaches that bound."""
        floor = np.sqrt(self._constants[0])
        min_rmse = np.exp(_evaluate_law(self._constants, self._counts).min())
        return (self._rmse_scale * floor) ** self.error_exponent if floor > NEGLIGIBLE_FRACTION * min_rmse else 0.0

    @property
    def exponents(self) -> np.ndarray:
        """The constants b and d, or NaN where the error does not decrease with that count."""
        exponents = self._constants[2::2]
        squared_errors = np.exp(2 * _evaluate_law(self._constants, self._counts))
        term_fractions = self._constants[1::2] * self._counts**-exponents / squared_errors[:, None]
        return np.where(term_fractions.max(axis=0) < NEGLIGIBLE_FRACTION, np.nan, exponents)

    @property
    def coefficients(self) -> np.ndarray:
        """The constants a and c, in the units of the loss."""
        return self._rmse_scale**2 * self._constants[1::2] * self._count_scale**self.exponents

    def _compute_jacobian(self, constants: np.ndarray) -> np.ndarray:
        """Return the derivatives of the log RMSE, as [point, constant]."""
        powers = self._counts ** -constants[2::2]
        jacobian = np.ones((len(powers), len(constants)))
        jacobian[:, 1::2] = powers
        jacobian[:, 2::2] = -constants[1::2] * powers * np.log(self._counts)
        return jacobian / (2 * np.exp(2 * _evaluate_law(constants, self._counts)))[:, None]


def _evaluate_law(constants: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return compute_log_rmse(constants[0], *zip(counts.T, constants[1::2], constants[2::2], strict=True))


def bootstrap_law_intervals(
    law: ScalingLaw, counts: np.ndarray, errors: np.ndarray, overlap_correction: float, confidence: float
) -> np.ndarray:
    """Return intervals as [(low, high), (floor, b, d)], from errors[point, seed], ignoring NaN.

    This is a multiplier bootstrap. Each draw gives a seed one random weight for all points, since they share its
    rows. The deviations are inflated so that a plain mean would get the interval of `compute_mean_interval`.
    """
    seed_counts = np.isfinite(errors).sum(axis=1)
    if seed_counts.min() < 2:
        return np.full((2, 3), np.nan)
    means = np.nanmean(errors, axis=1)
    tail = (1 - confidence) / 2
    quantile_ratio = special.stdtrit(seed_counts - 1, tail) / special.ndtri(tail)
    inflation = quantile_ratio * np.sqrt((1 / seed_counts + overlap_correction) / (seed_counts - 1))
    deviations = np.nan_to_num(errors / means[:, None] - 1) * inflation[:, None]
    draws = []
    for seed_weights in np.random.default_rng(0).standard_normal((REFIT_COUNT, errors.shape[1])):
        refit = ScalingLaw(counts, means * np.exp(deviations @ seed_weights), law, law.error_exponent)
        draws.append([refit.floor, *refit.exponents])
    # A draw without an identifiable exponent is compatible with any value.
    low = np.quantile(np.nan_to_num(draws, nan=MIN_EXPONENT), tail, axis=0)
    high = np.quantile(np.nan_to_num(draws, nan=MAX_EXPONENT), 1 - tail, axis=0)
    return np.array([low, high])


def fit_floor_and_rate(relative_sizes: np.ndarray, log_errors: np.ndarray) -> tuple[float, float]:
    """Return (floor, rate) of error² = floor² + a / size^(2 rate). The smallest of `relative_sizes` is 1."""
    from scipy.optimize import least_squares  # slow to import

    max_log_error = log_errors.max()

    def compute_residuals(constants: np.ndarray) -> np.ndarray:
        squared_floor, coefficient, rate = constants
        return compute_log_rmse(squared_floor, (relative_sizes, coefficient, 2 * rate)) - (log_errors - max_log_error)

    fit = least_squares(compute_residuals, [0.1, 0.9, 0.4], bounds=([0, 1e-9, 0], [4, 4, MAX_RATE]), ftol=1e-5)
    squared_floor, _, rate = fit.x
    floor = np.sqrt(squared_floor) if squared_floor > MIN_SQUARED_FLOOR else 0.0
    return floor * np.exp(max_log_error), rate


class LearningCurve(NamedTuple):
    """The test error of one model at several training set sizes."""

    sizes: np.ndarray
    rmse: np.ndarray  # for classification, the root of the log loss. The last is the reported test error
    noise: np.ndarray  # standard error of each log RMSE, without the component that all points share
    generalization_gaps: np.ndarray | float = np.nan  # test minus training error rate, for a classifying net


class LearningCurveLaw(NamedTuple):
    """Draws of the law's constants. Every draw passes through the curve's last point and decreases from there."""

    rmse: float  # at the last point
    reducible_fraction: np.ndarray  # of the squared error at that point, which more rows can remove
    exponent: np.ndarray
    drift: np.ndarray  # standard normal

    def forecast_rmse(self, row_factor: float) -> np.ndarray:
        """Return [median, low, high] of the RMSE with `row_factor` times the training rows."""
        log_ratio = _compute_log_ratio(row_factor, self.reducible_fraction, self.exponent)
        drift_std = DRIFT_STD * max(np.log(row_factor), 0) / np.log(MAX_ROW_FACTOR)
        drift_std += DRIFT_STD_PER_DECREASE * max(-np.median(log_ratio), 0)
        drift = drift_std * self.drift * np.where(self.drift < 0, DOWNWARD_DRIFT_FACTOR, 1)
        quantiles = [0.5, (1 - FORECAST_CONFIDENCE) / 2, (1 + FORECAST_CONFIDENCE) / 2]
        return np.quantile(self.rmse * np.exp(log_ratio + drift), quantiles)

    def estimate_row_factors(self, goal_rmse: float) -> list[float]:
        """Return [median, low, high] of the row factor that reaches `goal_rmse`, or NaN above MAX_ROW_FACTOR."""
        row_factors = np.geomspace(1, MAX_ROW_FACTOR, 57)
        is_reached = np.array([self.forecast_rmse(row_factor) for row_factor in row_factors]) <= goal_rmse
        return [float(row_factors[mask.argmax()]) if mask.any() else np.nan for mask in is_reached.T]


def fit_learning_curve(curve: LearningCurve, is_net: bool = False) -> LearningCurveLaw | None:
    """Return the law for extrapolating `curve`, or None if the curve has too few rows or points.

    Four noisy points do not determine three constants. So the constants are drawn from a grid, weighted by their
    likelihood, and the forecast adds a drift for the ways in which real curves deviate from the law.
    """
    if curve.sizes[-1] < MIN_FORECAST_ROWS or len(curve.sizes) < len(CURVE_FRACTIONS):
        return None
    grids = np.meshgrid(REDUCIBLE_FRACTION_GRID, NET_EXPONENT_GRID if is_net else BASELINE_EXPONENT_GRID)
    fractions, exponents = (grid.reshape(-1, 1) for grid in grids)
    log_rmse = np.log(curve.rmse)
    precision = 1 / (curve.noise**2 + MISFIT_STD**2 + (MISFIT_STD_PER_DECREASE * (log_rmse - log_rmse[-1])) ** 2)
    residuals = log_rmse - _compute_log_ratio(curve.sizes / curve.sizes[-1], fractions, exponents)
    offsets = residuals @ precision / precision.sum()
    chi_squared = np.square(residuals - offsets[:, None]) @ precision
    # If no law fits, the noise was underestimated, and the likelihood is tempered accordingly.
    weights = np.exp((chi_squared.min() - chi_squared) / (2 * max(chi_squared.min(), 1)))
    rng = np.random.default_rng(7)
    indices = rng.choice(len(weights), FORECAST_DRAW_COUNT, p=weights / weights.sum())
    drift = rng.standard_normal(FORECAST_DRAW_COUNT)
    return LearningCurveLaw(float(curve.rmse[-1]), fractions[indices, 0], exponents[indices, 0], drift)


def _compute_log_ratio(row_factor: Values, reducible_fraction: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    """Return the log of the RMSE at `row_factor` times the rows, relative to the RMSE at the current rows."""
    return compute_log_rmse(1 - reducible_fraction, (row_factor, reducible_fraction, exponent))
