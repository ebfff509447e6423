import importlib
import math
import sys

import pytest
import torch
from sklearn.isotonic import IsotonicRegression

from netsize import theory
from netsize.exceptions import MissingDependencyError, UserError
from netsize.theory.constructions import (
    convex_network,
    cube_grid,
    interpolating_network,
    lipschitz_network,
    measure_error,
)
from netsize.theory.networks import MaxMinString, NarrowNet


def bowl(x):
    return (x - 0.5).square().sum(dim=1)


def sine(x):
    return torch.sin(2 * math.pi * x[:, 0])


def cone(x):
    return 0.3 - (x - 0.4).norm(dim=1)


@pytest.fixture
def draw_normal():
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.randn(shape, generator=generator, dtype=torch.float64)


@pytest.mark.parametrize(("d", "piece_count"), [(1, 1), (1, 2), (2, 9), (5, 30)])
@pytest.mark.parametrize("lower", [0, -3, 2])
def test_narrow_net_equals_max_min_string(draw_normal, d, piece_count, lower):
    string = MaxMinString(draw_normal(piece_count, d), draw_normal(piece_count), draw_normal(piece_count - 1).sign())
    x = lower + 2 * draw_normal(200, d).abs()
    expected, *other_pieces = (x @ string.slopes.T + string.offsets).T
    for sign, piece in zip(string.signs, other_pieces, strict=True):
        expected = torch.maximum(expected, piece) if sign > 0 else torch.minimum(expected, piece)
    torch.testing.assert_close(NarrowNet(string, lower)(x), expected)
    torch.testing.assert_close(NarrowNet(string.clipped(0.5), lower)(x), theory.truncate(expected, 0.5))


@pytest.mark.parametrize(("d", "q"), [(1, 1), (1, 8), (2, 4), (3, 3)])
def test_convex_network_error_equals_bound_at_corners(d, q):
    net = convex_network(bowl, d, q)
    assert theory.convex_error_bound(2, d, q) == pytest.approx(d / (4 * q**2))
    for points in (cube_grid(d, 1), cube_grid(d, 13)):
        assert measure_error(net, bowl, points).sup == pytest.approx(d / (4 * q**2))
    assert sum(parameter.numel() for parameter in net.parameters()) == theory.lw_params(d, q**d)


@pytest.mark.parametrize(("f", "d", "q", "lipschitz"), [(sine, 1, 64, 2 * math.pi), (cone, 2, 20, 1), (cone, 3, 5, 1)])
def test_lipschitz_network_error_is_within_bound(f, d, q, lipschitz):
    net = lipschitz_network(f, d, q, lipschitz)
    error = measure_error(net, f, cube_grid(d, round(2000 ** (1 / d))))
    assert net.depth == 2 * (q + 1) ** d - 1
    assert 0 < error.rmse < error.sup <= theory.lipschitz_error_bound(lipschitz, d, q)


def test_lipschitz_network_sine_has_known_error():
    error = measure_error(lipschitz_network(sine, 1, 64, 2 * math.pi), sine, cube_grid(1, 2000))
    assert error.sup == pytest.approx(0.26, abs=0.005)
    assert theory.lipschitz_error_bound(2 * math.pi, 1, 64) == pytest.approx(0.65, abs=0.005)


@pytest.mark.parametrize("point_count", [1, 50])
@pytest.mark.parametrize("transform", [torch.special.ndtr, torch.clone], ids=["cube", "anywhere"])
def test_interpolating_network_fits_any_sample(draw_normal, point_count, transform):
    points = transform(draw_normal(point_count, 3))
    values = draw_normal(point_count)
    net = interpolating_network(points, values)
    assert net.depth == 2 * point_count - 1
    assert (net(points) - values).abs().max() < 1e-8


def test_convex_network_gradient_step_reduces_error():
    net = convex_network(bowl, 2, 2)
    x = cube_grid(2, 15)
    initial_rmse = measure_error(net, bowl, x).rmse
    (net(x) - bowl(x)).square().mean().backward()
    with torch.no_grad():
        for parameter in net.parameters():
            parameter -= 0.01 * parameter.grad
    assert measure_error(net, bowl, x).rmse < initial_rmse


def test_narrow_rmse_floor_equals_isotonic_error():
    x = cube_grid(1, 20_000)
    isotonic_model = IsotonicRegression().fit(x.numpy(), bowl(x).numpy())
    error = measure_error(lambda rows: isotonic_model.predict(rows.numpy()), bowl, x)
    assert error.rmse == pytest.approx(theory.narrow_rmse_floor(1), rel=1e-3)
    assert error.sup >= theory.NARROW_SUP_FLOOR
    assert theory.narrow_rmse_floor(2) == 0


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: convex_network(bowl, 10**9, 10**9), "limited to"),
        (lambda: lipschitz_network(bowl, 3, 30, 1), "20,000 layers"),
        (lambda: convex_network(lambda x: bowl(x).detach(), 1, 2), "no gradient"),
        (lambda: lipschitz_network(lambda x: x, 2, 2, 1), "one value for each"),
        (lambda: lipschitz_network(torch.log, 1, 2, 1), "not all finite"),
        (lambda: interpolating_network(torch.ones(2, 3), torch.ones(2)), "repeated"),
        (lambda: interpolating_network(torch.ones(3), torch.ones(3)), "shape"),
        (lambda: MaxMinString(torch.ones(2, 1), torch.ones(2), torch.zeros(1)), "signs"),
        (lambda: convex_network(bowl, 2, 2)(torch.ones(4, 3)), "rows of 2 inputs"),
    ],
)
def test_constructions_invalid_input_raises_user_error(build, message):
    with pytest.raises(UserError, match=message):
        build()


@pytest.mark.parametrize("module_name", ["netsize.theory.networks", "netsize.theory.constructions"])
def test_import_without_torch_raises_missing_dependency_error(monkeypatch, module_name):
    monkeypatch.setattr("netsize.utils.optional.is_torch_installed", lambda: False)
    monkeypatch.delitem(sys.modules, module_name)
    with pytest.raises(MissingDependencyError, match=f"{module_name} needs torch"):
        importlib.import_module(module_name)
