"""The timing of layouts, and the fit of the layout model to those times."""

from unittest.mock import Mock

import pytest

from benchmarks import gpu_fit, gpu_layouts
from benchmarks.problem import Problem
from netsize.engines.cuda.kernel import SIGNATURE
from netsize.engines.cuda.layout_selection import (
    CycleModel,
    count_resident_blocks,
    estimate_step_cycles,
    generate_layouts,
)
from netsize.engines.devices import H100, list_visible_devices
from netsize.nn.architecture import Architecture


def test_time_layouts_excludes_fixed_launch_cost(driver, monkeypatch):
    clock = Mock(seconds=0.0)

    def advance_clock(stream, function, block_count, thread_count, shared_bytes, arguments):
        clock.seconds += 3 + 0.25 * arguments[list(SIGNATURE).index("epoch_count")].value

    monkeypatch.setattr(gpu_layouts, "time", Mock(perf_counter=lambda: clock.seconds))
    monkeypatch.setattr(gpu_layouts.driver.Stream, "run_kernel", advance_clock)
    monkeypatch.setattr(gpu_layouts, "LAUNCH_SECONDS", 1e-4)
    device = list_visible_devices()[0]
    problem = Problem(Architecture(2, 3, 1), batch_size=4, steps_per_epoch=5)
    [row] = gpu_layouts.time_layouts(device, problem, gpu_layouts.list_layouts(device, problem)[:1])
    assert row["step_nanoseconds"] == 50_000_000


def test_fit_model_synthetic_times_recovers_constants():
    expected = CycleModel(latency=2.0, issue=1.3, memory=1.1, barrier=300, gather=2000, overlap=2.0)
    measurements = []
    for architecture in (Architecture(3, 4, 9), Architecture(11, 30, 2)):
        for layout in list(generate_layouts(architecture, 50, 0, H100))[::5]:
            block_count = count_resident_blocks(layout, architecture.depth, H100)
            cycles = estimate_step_cycles(layout, architecture.depth, block_count, expected)
            measurements.append(gpu_fit.Measurement(layout, architecture.depth, block_count, cycles))
    assert gpu_fit.fit_model(measurements) == pytest.approx(expected, rel=0.01)
