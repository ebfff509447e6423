import math
import random
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binom

from netsize import theory


def generate_question(seed):
    rng = random.Random(seed)
    eps = round(rng.uniform(0.02, 0.95), 2)
    eta = round(10 ** rng.uniform(-4, -0.1), 4)
    return rng, eps, eta, rng.choice([0.25, 0.5, 0.9, 1]), rng.choice([0, 0.1, 0.4])


def count_allowed_errors(m, eps, r):
    return math.floor((1 - Fraction(str(r))) * Fraction(str(eps)) * m)


@pytest.mark.parametrize("seed", range(10))
def test_finite_sample_size_is_smallest_that_reaches_accuracy(seed):
    rng, eps, eta, r, p0 = generate_question(seed)
    log_N = rng.uniform(3, 500)
    for solve_size, solve_accuracy, extra in [
        (theory.thm1_m, theory.thm1_eps, []),
        (theory.thm2_m, theory.thm2_eps, [r]),
        (theory.thm3_m, theory.thm3_eps, [p0]),
    ]:
        m = solve_size(log_N, eps, eta, *extra)
        assert solve_accuracy(log_N, m, eta, *extra) <= eps < solve_accuracy(log_N, m - 1, eta, *extra)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("growth", ["tight", "lemma1"])
@pytest.mark.parametrize("form", ["valid", "printed"])
def test_network_sample_size_is_smallest_that_satisfies_inequality(seed, growth, form):
    rng, eps, eta, r, p0 = generate_question(seed)
    n = rng.randint(1, 8)
    h = rng.randint(1, 8)
    G = theory.network_growth(n, h, growth)
    is_valid = form == "valid"

    def satisfies_theorem1(m):
        if is_valid:
            return m * eps**2 >= 8 * (G(2 * m) + math.log(4 / eta))
        return 2 * m * eps**2 >= G(m) + math.log(2 / eta)

    def satisfies_theorem2(m):
        return m * r**2 * eps >= (4 * (G(2 * m) + math.log(4 / eta)) if is_valid else 2 * (G(m) - math.log(eta)))

    def satisfies_theorem3(m):
        t = math.sqrt(2 * p0 * math.log(2 / eta) / m) + math.log(2 / eta) / (3 * m) if is_valid else 0
        return t < eps and m * (eps - t) ** 2 >= 4 * (p0 + eps) * (G(2 * m) + math.log(8 / eta))

    for is_satisfied, solve_size, solve_accuracy, extra in [
        (satisfies_theorem1, theory.thm1_m_net, theory.thm1_eps_net, []),
        (satisfies_theorem2, theory.thm2_m_net, theory.thm2_eps_net, [r]),
        (satisfies_theorem3, theory.thm3_m_net, theory.thm3_eps_net, [p0]),
    ]:
        arguments = [eta, *extra, form, growth]
        m = solve_size(n, h, eps, *arguments)
        assert all(is_satisfied(larger) for larger in (m, m + 1, 2 * m, 100 * m))
        assert not any(is_satisfied(smaller) for smaller in (1, m // 2, m - 1))
        assert solve_accuracy(n, h, m, *arguments) <= eps < solve_accuracy(n, h, m - 1, *arguments)


def test_thm2_m_net_defaults_to_valid_form_and_tight_growth():
    assert theory.thm2_m_net(2, 3, 0.1, 0.1, 0.5) == theory.thm2_m_net(2, 3, 0.1, 0.1, 0.5, "valid", "tight")


@pytest.mark.parametrize("seed", range(10))
def test_binom_log_tail_matches_rational_sum_and_chernoff_bound(seed):
    rng, eps, _, r, _ = generate_question(seed)
    m = rng.randint(1, 150)
    p = Fraction(str(eps))
    tail = sum(math.comb(m, i) * p**i * (1 - p) ** (m - i) for i in range(count_allowed_errors(m, eps, r) + 1))
    assert theory.binom_log_tail(m, eps, r) == pytest.approx(math.log(tail), rel=1e-12)
    assert theory.binom_log_tail(m, eps, r) <= -(r**2) * eps * m / 2


@pytest.mark.parametrize("seed", range(15))
def test_thm2_m_binomial_is_just_above_last_failure(seed):
    rng, eps, eta, r, _ = generate_question(seed)
    N = rng.randint(1, 1000)
    sizes = np.arange(2 * theory.thm2_m(math.log(N), eps, eta, r))
    tails = binom.cdf([count_allowed_errors(int(m), eps, r) for m in sizes], sizes, eps)
    assert theory.thm2_m_binomial(math.log(N), eps, eta, r) == sizes[N * tails > eta].max() + 1


def test_thm2_m_binomial_skips_earlier_passing_sizes():
    passing_sizes = [m for m in range(300, 345) if math.log(101) + theory.binom_log_tail(m, 0.1, 0.5) <= math.log(0.05)]
    assert passing_sizes[0] == 317
    assert 343 not in passing_sizes
    assert theory.thm2_m_binomial(math.log(101), 0.1, 0.05, 0.5) == 344


@pytest.mark.parametrize(("m", "r"), [(30, 0.5), (344, 0.5), (500, 1), (20_000, 0.2)])
def test_thm2_eps_binomial_is_just_above_last_failure(m, r):
    eps = theory.thm2_eps_binomial(math.log(101), m, 0.05, r)
    candidates = [eps * (1 - 1e-4), *np.linspace(eps, min(2 * eps, 0.999), 500).tolist()]
    failure = 101 * binom.cdf([count_allowed_errors(m, candidate, r) for candidate in candidates], m, candidates)
    assert failure[0] > 0.05 >= failure[1:].max()


def test_thm2_eps_binomial_without_solution_is_vacuous():
    assert theory.is_vacuous(theory.thm2_eps_binomial(1000, 3, 0.05, 0.5))


def test_bh_eps_inverts_bh_m():
    W, U = theory.bh_size(2, 3)
    m = theory.bh_m(W, U, 0.1)
    assert (W, U) == (13, 4)
    assert theory.bh_eps(W, U, m) <= 0.1 < theory.bh_eps(W, U, m - 1)
    assert theory.is_vacuous(theory.bh_eps(W, U, theory.bh_m(W, U, 0.5) - 1))


@pytest.mark.parametrize("seed", range(5))
def test_memorising_network_violates_only_printed_theorems(seed):
    m = 20
    h = 40
    eta = 0.05
    half_window = 1e-9
    x = np.sort(np.random.default_rng(seed).random(m))  # every label is 1
    thresholds = np.column_stack([x - half_window, x + half_window]).ravel()

    def predict_labels(inputs):
        return (inputs[:, None] >= thresholds) @ np.tile([1, -1], m) >= 0.5

    edges = np.concatenate([[0], thresholds, [1]])
    true_error = np.diff(edges) @ ~predict_labels((edges[:-1] + edges[1:]) / 2)
    training_error = np.mean(~predict_labels(x))
    log_N = m * math.log(2)
    assert (len(thresholds), training_error) == (h, 0)
    assert true_error > 0.999

    assert theory.thm1_eps(log_N, m, eta) == pytest.approx(0.662, abs=5e-4)
    assert true_error - training_error > theory.thm1_eps_net(1, h, m, eta, "printed", "tight")
    assert math.exp(log_N + theory.binom_log_tail(m, 0.6, 1)) == pytest.approx(0.012, abs=5e-4)
    assert true_error > 0.6 > theory.thm2_eps_binomial(log_N, m, eta, 1)
    assert theory.thm1_eps_net(1, h, m, eta) > 1
    assert theory.thm2_eps_net(1, h, m, eta, 1) > 1
