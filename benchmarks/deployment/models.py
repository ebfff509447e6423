"""Export each model that the accuracy benchmark saved, and evaluate it on that benchmark's held-out rows."""

import argparse
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from helpers.c_export import CompiledNet
from helpers.cortex import BOARDS, measure_footprint, parse_estimated_footprint

from benchmarks.accuracy.problems import PROBLEMS
from benchmarks.accuracy.records import get_run_directory, read_records
from benchmarks.problem import print_table
from netsize import Model
from netsize.export.c import export_c
from netsize.results import load_train_and_test_rows
from netsize.search.calibration import COVERAGE_BIN_COUNT, PROBABILITY_EDGES
from netsize.search.outputs import CALIBRATION_LEVEL

SUMMARY_COLUMNS = ["float max deviation", "float error increase", "int8 error increase", "flash error", "RAM error"]


def measure_exports(model: Model, rows: np.ndarray, results_directory: Path) -> dict[str, Any]:
    """Return the errors and sizes of the float and the integer export, on rows[row, column + target]."""
    task = model.task
    test = task.label_rows(rows)
    expected = model.predict_values(test.features)

    def compute_error(predictions: np.ndarray) -> float:
        return task.compute_error(task.compute_residuals(predictions, task.squeeze_targets(test.targets), 1))

    metrics = {}
    size_errors = []
    for arithmetic, export_rows in ("float", None), ("int8", load_train_and_test_rows(results_directory, model)):
        with tempfile.TemporaryDirectory() as directory:
            source_path = Path(directory) / "net.c"
            summary = export_c(model.build_export_model(), source_path, export_rows)
            outputs = CompiledNet(source_path, task.output_count, "-O2").predict(test.features)
            for processor in BOARDS:
                estimated = parse_estimated_footprint(summary, processor)
                measured = measure_footprint(source_path, processor)
                size_errors.append([abs(estimated[memory] / measured[memory] - 1) for memory in ("flash", "RAM")])
                metrics[f"{arithmetic} {processor}"] = measured["flash"]
        predictions = outputs.astype(float).reshape(expected.shape)
        metrics[f"{arithmetic} error increase"] = compute_error(predictions) / compute_error(expected) - 1
        metrics[f"{arithmetic} max deviation"] = abs(predictions - expected).max() / model.preprocessor.target_scale[-1]
    metrics["flash error"], metrics["RAM error"] = np.max(size_errors, axis=0)
    metrics["integers"] = re.findall(r"With (\d+-bit \w+)", summary)[0]
    return metrics


def measure_calibration(model: Model, rows: np.ndarray) -> pd.DataFrame:
    """Return each row's stated confidence, whether it was correct, and its bin of prediction or of probability."""
    values = rows[:, :-1]
    targets = rows[:, -1]
    if model.task.is_classification:
        probabilities = model.predict_values(values)
        confidence = probabilities.max(axis=1)
        is_correct = probabilities.argmax(axis=1) == targets
        bins = np.digitize(confidence, PROBABILITY_EDGES)
    else:
        predictions = model.predict_with_range(values, CALIBRATION_LEVEL)
        confidence = CALIBRATION_LEVEL
        is_correct = (predictions.lower <= targets) & (targets <= predictions.upper)
        bins = predictions.values.argsort().argsort() * COVERAGE_BIN_COUNT // len(rows)
    return pd.DataFrame({"confidence": confidence, "is_correct": is_correct, "bin": bins})


def summarize_problem(name: str, exports: pd.DataFrame, calibration: pd.DataFrame) -> dict[str, str]:
    summary = {"problem": name, "integers": ", ".join(exports["integers"])}
    summary["error over float"] = f"{exports['int8 error increase'].mean():+z.2%}"
    for arithmetic in "float", "int8":
        summary[f"M0 flash, {arithmetic}"] = f"{exports[f'{arithmetic} M0'].median():,.0f}"
    bins = calibration.groupby("bin")
    if PROBLEMS[name].kind == "labels":
        differences = bins["is_correct"].sum() - bins["confidence"].sum()
        summary["calibration error"] = f"{abs(differences).sum() / len(calibration):.1%}"
    else:
        summary["covered"] = f"{calibration['is_correct'].mean():.1%}"
        summary["worst fifth"] = f"{bins['is_correct'].mean().min():.1%}"
    return summary | {"rows": f"{len(calibration):,}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path, help="the records file that benchmarks.accuracy wrote")
    records_path = parser.parse_args().records
    export_records = []
    calibration_tables = []
    for record in read_records(records_path):
        if record["contender"] != "netsize":
            continue
        name = record["problem"]
        directory = get_run_directory(records_path, name, record["split"])
        model = Model.load(directory / "out")
        rows = model.schema.read_with_targets(directory / "new.csv")
        export_records.append({"problem": name} | measure_exports(model, rows, directory / "out"))
        calibration_tables.append(measure_calibration(model, rows).assign(problem=name))

    exports = pd.DataFrame(export_records)
    calibration = pd.concat(calibration_tables)
    summaries = [
        summarize_problem(name, exports[exports["problem"] == name], calibration[calibration["problem"] == name])
        for name in PROBLEMS
        if name in set(exports["problem"])
    ]
    print_table("over all splits", pd.DataFrame(summaries).fillna("").to_dict("records"))
    print(exports[SUMMARY_COLUMNS].quantile([0.5, 0.9, 1]))
    accurate_counts = (exports[["flash error", "RAM error"]] <= 0.1).sum().to_dict()
    print("Within 10% of the linker's:", accurate_counts, "of", len(exports))


if __name__ == "__main__":
    main()
