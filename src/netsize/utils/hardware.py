"""The name of this machine's processor."""

import platform
import re
from functools import cache
from pathlib import Path


@cache
def get_processor_name() -> str:
    cpu_info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", cpu_info.read_text()) if cpu_info.exists() else None
    return match[1] if match else platform.machine()
