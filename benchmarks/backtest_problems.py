"""The problems of the backtest. The law is tuned on DEVELOPMENT_PROBLEMS, and scored on REPORTED_PROBLEMS."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes

from netsize.data.config import DatasetConfig
from netsize.data.synthetic import generate_rows


class Problems(NamedTuple):
    synthetic: list[tuple[str, int, float, int]]  # function, inputs, noise, rows
    tables: list[tuple[str, str]]  # file and target; benchmarks/README.md has the sources


DEVELOPMENT_PROBLEMS = Problems(
    [
        ("friedman", 6, 2.0, 1200),
        ("friedman", 15, 0.5, 3000),
        ("friedman", 7, 3.0, 6000),
        ("friedman", 10, 1.0, 2000),
        ("friedman", 5, 0.1, 4000),
        ("wendland", 2, 0.05, 800),
        ("wendland", 4, 0.005, 3000),
        ("wendland", 2, 0.2, 2500),
        ("wendland", 3, 0.1, 4000),
        ("wendland", 3, 0.01, 1500),
        ("bowl", 8, 0.05, 2000),
        ("bowl", 3, 0.1, 5000),
        ("bowl", 5, 0.01, 1000),
        ("sine", 3, 0.3, 600),
        ("sine", 5, 0.02, 1200),
        ("sine", 8, 0.1, 2500),
        ("kink", 12, 0.1, 1500),
        ("kink", 4, 0.5, 3000),
    ],
    [
        ("wine_red.csv", "quality"),
        ("wine_white.csv", "quality"),
        ("bank8fm.csv", "rej"),
        ("delta_ailerons.csv", "Sa"),
        ("delta_elevators.csv", "Se"),
        ("diabetes", "target"),
        ("auto-mpg.data", "mpg"),
        ("housing.csv", "median_house_value"),
        ("ENB2012_data.xlsx", "Y1"),
        ("airfoil_self_noise.dat", "TARGET"),
        ("AirQualityUCI.csv", "CO(GT)"),
    ],
)
REPORTED_PROBLEMS = Problems(
    [
        ("friedman", 8, 0.3, 1000),
        ("friedman", 12, 2.5, 5000),
        ("wendland", 3, 0.03, 6000),
        ("wendland", 1, 0.3, 700),
        ("bowl", 12, 0.1, 4000),
        ("sine", 2, 0.05, 500),
        ("kink", 7, 0.03, 2200),
    ],
    [
        ("wine_red.csv", "pH"),
        ("wine_white.csv", "alcohol"),
        ("delta_elevators.csv", "climbRate"),
        ("auto-mpg.data", "acceleration"),
        ("housing.csv", "median_income"),
        ("AirQualityUCI.csv", "NO2(GT)"),
        ("breast_cancer", "worst concavity"),
    ],
)
BUNDLED_LOADERS = {
    "diabetes": lambda: load_diabetes(as_frame=True, scaled=False),
    "breast_cancer": lambda: load_breast_cancer(as_frame=True),
}
DATASET_OPTIONS: dict[str, dict[str, Any]] = {
    "ENB2012_data.xlsx": {"drop": "Y2"},
    "AirQualityUCI.csv": {"missing": -200},
}


def build_datasets(
    problems: Problems, table_directory: Path | None, output_directory: Path
) -> dict[str, DatasetConfig]:
    """Write the synthetic and bundled tables to `output_directory`. Omit files that `table_directory` lacks."""
    datasets = {}
    for function, input_count, noise, row_count in problems.synthetic:
        source = DatasetConfig(name="drawn", function=function, inputs=input_count, noise=[noise])
        path = output_directory / f"{len(datasets)}.parquet"
        pd.DataFrame(generate_rows(source, 0, "train", row_count)).add_prefix("x").to_parquet(path)
        name = f"{function}, {input_count} inputs, noise {noise:g}"
        datasets[name] = DatasetConfig(name="t", path=str(path), target=f"x{input_count}")
    for file_name, target in problems.tables:
        if file_name in BUNDLED_LOADERS:
            path = output_directory / f"{file_name}.parquet"
            BUNDLED_LOADERS[file_name]().frame.to_parquet(path)
        else:
            path = next(table_directory.rglob(file_name), None) if table_directory else None
        if path:
            options = DATASET_OPTIONS.get(file_name, {})
            datasets[f"{path.stem}: {target}"] = DatasetConfig(name="t", path=str(path), target=target, **options)
    return datasets
