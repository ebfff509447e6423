import itertools
import math
import random

import numpy as np
import pytest
from scipy.optimize import linprog

from netsize import theory
from netsize.nn.architecture import Architecture
from netsize.nn.losses import CROSS_ENTROPY
from netsize.nn.mlp import predict


def compute_exact_phi(m, n):
    return sum(math.comb(m, i) for i in range(min(m, n) + 1))


def list_separable_labellings(points):
    """Return every labelling in {-1, 1}^m that some affine threshold unit gives the points."""
    rows = np.column_stack([points, np.ones(len(points))])

    def is_separable(labels):
        margins = -np.array(labels)[:, None] * rows
        return linprog(np.zeros(rows.shape[1]), margins, -np.ones(len(rows)), bounds=(None, None)).success

    half = [(1, *rest) for rest in itertools.product((-1, 1), repeat=len(points) - 1) if is_separable((1, *rest))]
    return half + [tuple(-label for label in labels) for labels in half]


def sample_moment_curve(m, n):
    return np.linspace(-1, 1, m)[:, None] ** np.arange(1, n + 1)


def test_phi_and_log_phi_match_exact_sums():
    large_cases = [(1000, 499), (1000, 500), (1000, 501), (1000, 999), (10**19, 30), (10**23, 30), (10**600, 9)]
    for m, n in [*itertools.product(range(20), repeat=2), *large_cases]:
        expected = compute_exact_phi(m, n)
        assert theory.phi(m, n) == expected
        assert theory.log_phi(m, n) == pytest.approx(math.log(expected), rel=1e-14)


def test_log_phi_half_of_odd_row_is_half_of_total():
    assert theory.log_phi(10**9 + 1, 10**9 // 2) == pytest.approx(10**9 * math.log(2), abs=1e-6)


@pytest.mark.parametrize(("m", "n"), [(1, 2), (3, 3), (7, 1), (7, 2), (6, 3)])
def test_cover_equals_separable_labelling_count(m, n):
    assert len(list_separable_labellings(sample_moment_curve(m, n))) == theory.cover(m, n)


@pytest.mark.parametrize(("m", "n"), [(7, 1), (7, 2)])
def test_tight_log_growth_bounds_enumerated_networks(m, n):
    splits = list_separable_labellings(sample_moment_curve(m, n))
    corners = list(itertools.product((-1, 1), repeat=2))
    outputs = [dict(zip(corners, labels, strict=True)) for labels in list_separable_labellings(corners)]
    labellings = {
        tuple(output[code] for code in zip(first, second, strict=True))
        for first, second in itertools.product(splits, repeat=2)
        for output in outputs
    }
    assert math.log(len(splits)) <= theory.tight_log_growth(m, n, 1) + 1e-12
    assert math.log(len(splits)) < math.log(len(labellings)) <= theory.tight_log_growth(m, n, 2) + 1e-12


def test_growth_bounds_match_exact_integers():
    rng = random.Random(0)
    for _ in range(200):
        m = int(10 ** rng.uniform(0, 7))
        n = rng.randint(1, 12)
        h = rng.randint(1, 12)
        cells = compute_exact_phi(h, n)
        product = compute_exact_phi(m - 1, n) ** h * 2 * compute_exact_phi(min(m, cells) - 1, h)
        tight = theory.tight_log_growth(m, n, h)
        lemma1 = theory.lemma1_log_growth(m, n, h)
        assert tight == pytest.approx(min(m * math.log(2), math.log(product)), rel=1e-13)
        assert lemma1 == pytest.approx(math.log(2**cells * m ** (h * n)), rel=1e-13)
        assert tight <= lemma1


def test_cover_exceeds_zhang_count_only_if_m_or_n_is_one():
    for m, n in itertools.product(range(1, 12), repeat=2):
        assert (theory.cover(m, n) > m**n) == (m == 1 or n == 1)


def test_vc_growth_is_between_phi_and_all_labellings():
    for m, v in itertools.product(range(1, 25), repeat=2):
        assert theory.log_phi(m, v) - 1e-12 <= theory.vc_growth(v)(m) <= theory.sauer_log_growth(m, v)
        assert theory.vc_growth(v)(m) <= m * math.log(2) + 1e-12


@pytest.mark.parametrize(("d", "width", "L"), [(1, 2, 1), (5, 1, 2), (3, 7, 6)])
def test_relu_pdim_equals_sums_over_layers(d, width, L):
    sizes = [d, *[width] * L, 1]
    cumulative_parameters = itertools.accumulate(k * (fan_in + 1) for fan_in, k in itertools.pairwise(sizes))
    R = sum(i * k for i, k in enumerate(sizes))
    expected = L + 1 + sum(cumulative_parameters) * math.log2(4 * math.e * R * math.log2(2 * math.e * R))
    assert theory.relu_pdim(d, width, L) == pytest.approx(expected, rel=1e-13)


def test_relu_growth_bounds_labellings_of_random_multiclass_nets():
    rng = np.random.default_rng(0)
    architecture = Architecture(1, 2, 1, output_count=3, loss=CROSS_ENTROPY)
    points = np.linspace(-2, 2, 6)[:, None]
    all_weights = rng.normal(size=(3000, architecture.parameter_count))
    labellings = {tuple(predict(weights, architecture, points).argmax(axis=1)) for weights in all_weights}
    assert 6 * np.log(2) < np.log(len(labellings)) <= theory.relu_growth(1, 2, 1, 3)(6)
