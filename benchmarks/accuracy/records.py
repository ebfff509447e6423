"""The JSON Lines file of measurements, and the directories of netsize's runs beside it."""

import json
from pathlib import Path
from typing import Any


def get_run_directory(records_file: Path, problem_name: str, seed: int) -> Path:
    return records_file.with_suffix(".results") / f"{problem_name}-{seed}"


def read_records(records_file: Path) -> list[dict[str, Any]]:
    if not records_file.exists():
        return []
    return [json.loads(line) for line in records_file.read_text().splitlines()]


def append_record(records_file: Path, record: dict[str, Any]) -> None:
    with records_file.open("a") as file:
        print(json.dumps(record), file=file)
