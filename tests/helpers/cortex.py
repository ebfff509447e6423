"""Link an export for a Cortex-M with arm-none-eabi-gcc, and run it under QEMU."""

import re
import subprocess
from pathlib import Path

PROCESSOR_FLAGS = {"M0": ["-mcpu=cortex-m0"], "M4": ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]}
BOARDS = {"M0": "microbit", "M4": "mps2-an386"}
COMPILER_FLAGS = ["-mthumb", "-std=c99", "-Os", "-ffunction-sections", "-fdata-sections"]
LINKER_FLAGS = ["-Wl,--gc-sections", "--specs=nano.specs", "-nostartfiles"]
FIRMWARE_PATH = Path(__file__).with_name("cortex_firmware.c")


def link_firmware(source_path: Path, processor: str, *definitions: str) -> Path:
    """Return the program. The preprocessor `definitions` select what cortex_firmware.c does."""
    program = source_path.with_suffix(".elf")
    flags = [*COMPILER_FLAGS, *LINKER_FLAGS, *PROCESSOR_FLAGS[processor], *(f"-D{name}" for name in definitions)]
    files = ["-I", source_path.parent, "-T", FIRMWARE_PATH.with_suffix(".ld"), FIRMWARE_PATH, source_path]
    subprocess.run(["arm-none-eabi-gcc", *flags, *files, "-lm", "-o", program], check=True)
    return program


def run_firmware(program: Path, processor: str) -> int:
    """Return the number that the firmware prints."""
    command = ["qemu-system-arm", "-M", BOARDS[processor], "-nodefaults", "-display", "none", "-semihosting", "-kernel"]
    process = subprocess.run([*command, program], capture_output=True, check=True, timeout=60)
    return int(process.stderr.split()[-1], 16)


def measure_linked_bytes(program: Path, size_command: str = "arm-none-eabi-size") -> tuple[int, int]:
    """Return the bytes of flash and of static RAM."""
    sizes = subprocess.check_output([size_command, program]).splitlines()[1]
    text_bytes, data_bytes, bss_bytes = map(int, sizes.split()[:3])
    return text_bytes + data_bytes, data_bytes + bss_bytes


def measure_footprint(source_path: Path, processor: str) -> dict[str, int]:
    """Return the bytes that calling the net adds to the firmware. RAM includes the peak stack on synthetic rows."""
    definitions = ["NET_NO_FLOAT"] if "net_predict_integer" in source_path.read_text() else []
    base_flash, base_ram = measure_linked_bytes(link_firmware(source_path, processor, *definitions))
    flash, ram = measure_linked_bytes(link_firmware(source_path, processor, *definitions, "PREDICT"))
    stack_bytes = run_firmware(link_firmware(source_path, processor, *definitions, "MEASURE_STACK"), processor)
    return {"flash": flash - base_flash, "RAM": ram - base_ram + stack_bytes}


def parse_estimated_footprint(summary: str, processor: str) -> dict[str, int]:
    """Return the estimate for `processor` in the `summary` of an export, with the keys of `measure_footprint`."""
    [(flash, ram)] = re.findall(rf"{processor}: about (\d+) bytes of flash and (\d+) of RAM", summary.replace(",", ""))
    return {"flash": int(flash), "RAM": int(ram)}
