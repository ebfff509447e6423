"""The C export on a microcontroller's instruction set."""

import re
import shutil
import subprocess

import pytest
from helpers import cortex
from helpers.random_models import COLUMN_KINDS, KEY_KINDS, generate_export_model

from netsize.export.c import export_c

TOOLS = "arm-none-eabi-gcc", "qemu-system-arm"
pytestmark = pytest.mark.skipif(not all(map(shutil.which, TOOLS)), reason=f"it needs {' and '.join(TOOLS)}")


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(
    ("seed", "kinds"), [(0, list(COLUMN_KINDS)), (1, ["number"] * 9), (2, None), (3, None), (4, KEY_KINDS)]
)
@pytest.mark.slow
def test_firmware_passes_self_check_and_matches_estimated_footprint(tmp_path, seed, kinds, is_sparse, int8):
    model, values = generate_export_model(seed, kinds, is_sparse=is_sparse)
    source_path = tmp_path / "net.c"
    summary = export_c(model.build_export_model(), source_path, (values, values) if int8 else None)
    ram_tolerance = 0.17 if is_sparse or kinds == KEY_KINDS else 0.1  # benchmarks/results.md gives the former
    for processor in cortex.BOARDS:
        program = cortex.link_firmware(source_path, processor, "NET_SELF_CHECK", *["NET_NO_FLOAT"] * int8)
        assert cortex.run_firmware(program, processor) == 0
        if processor == "M0":  # it has no floating point, so any would show as a library routine
            symbols = subprocess.check_output(["arm-none-eabi-nm", program], text=True)
            assert bool(re.search("__aeabi_[fd]", symbols)) != int8
        estimated = cortex.parse_estimated_footprint(summary, processor)
        measured = cortex.measure_footprint(source_path, processor)
        assert estimated["flash"] == pytest.approx(measured["flash"], rel=0.1)
        assert estimated["RAM"] == pytest.approx(measured["RAM"], rel=ram_tolerance)


@pytest.mark.parametrize("int8", [False, True])
def test_range_check_uses_flash_only_if_called(tmp_path, int8):
    model, values = generate_export_model(0, ["number"] * 12)
    source_path = tmp_path / "net.c"
    summary = export_c(model.build_export_model(), source_path, (values, values) if int8 else None).replace(",", "")
    reported_bytes = int(re.findall(r"Its constants take (\d+) more bytes", summary)[0])
    flash_bytes = {}
    for option in ("NET_NO_CHECK", "DEFAULT", "CHECK_RANGE"):
        program = cortex.link_firmware(source_path, "M4", "PREDICT", option, *["NET_NO_FLOAT"] * int8)
        flash_bytes[option] = cortex.measure_linked_bytes(program)[0]
        symbols = subprocess.check_output(["arm-none-eabi-nm", "--print-size", program], text=True)
        sizes = re.findall(r"(\w+) \w net_(?:box_\w+|column_checks)$", symbols, re.MULTILINE)
        assert sum(int(size, 16) for size in sizes) == (reported_bytes if option == "CHECK_RANGE" else 0)
    assert reported_bytes > 500
    assert flash_bytes["CHECK_RANGE"] - flash_bytes["DEFAULT"] > reported_bytes
    assert flash_bytes["DEFAULT"] == pytest.approx(flash_bytes["NET_NO_CHECK"], abs=48)  # they are inlined differently
