"""Link an export for an AVR, whose int has 16 bits and whose double has 32, and run its self-check under simavr."""

import re
import subprocess
from pathlib import Path

FIRMWARE_PATH = Path(__file__).with_name("avr_firmware.c")
FLAGS = "-Os", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", "-DNET_SELF_CHECK"


def link_self_check(source_path: Path, microcontroller: str, *flags: str) -> Path:
    """Return the program. A failure raises CalledProcessError, with the compiler's messages in `stderr`."""
    program = source_path.with_suffix(".elf")
    command = [
        "avr-gcc",
        f"-mmcu={microcontroller}",
        *FLAGS,
        *flags,
        "-I",
        source_path.parent,
        FIRMWARE_PATH,
        source_path,
    ]
    subprocess.run([*command, "-lm", "-o", program], check=True, capture_output=True, text=True)
    return program


def run_self_check(program: Path, microcontroller: str) -> int:
    """Return the result of net_self_check."""
    command = ["simavr", "--mcu", microcontroller, "--freq", "16000000", program]
    output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, timeout=120)
    [failure_count] = re.findall(r"failures=(\d+)", output)
    return int(failure_count)
