"""Fit the bytes of each part of an export to linked programs, rewrite footprint.csv, and test it on other models."""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from helpers.c_export import generate_source, write_source
from helpers.cortex import measure_footprint
from helpers.random_models import COLUMN_KINDS, KEY_KINDS

from netsize.export.c import footprint
from netsize.export.c.source import Source

FIRST_SEED = 1000
SPARSE_FRACTION = 0.5
KEY_FRACTION = 0.2
SIZE_KEYS = list(product(footprint.PROCESSORS, footprint.MEMORIES))
SIZE_COLUMNS = [f"{processor} {memory}" for processor, memory in SIZE_KEYS]
INDEX_COLUMNS = ["arithmetic", "part"]


class Measurement(NamedTuple):
    source: Source
    sizes: np.ndarray  # bytes, in the order of SIZE_KEYS


def flatten_sizes(sizes: dict[str, dict[str, int]]) -> np.ndarray:
    return np.array([sizes[processor][memory] for processor, memory in SIZE_KEYS])


def generate_sources(parts: set[str]) -> Iterator[Source]:
    """Yield the exports of random models. If `parts` is not empty, each has at least one of them."""
    for seed in count(FIRST_SEED):
        rng = np.random.default_rng([seed, 2])
        is_sparse = rng.random() < SPARSE_FRACTION
        kinds = None
        if rng.random() < KEY_FRACTION:
            other_kinds = rng.choice(list(COLUMN_KINDS), 6, p=list(COLUMN_KINDS.values()))
            kinds = [*other_kinds, *rng.choice(KEY_KINDS, rng.integers(1, 3))]
        precision = [None, 0, 1 if is_sparse else 1 + seed % 2][seed % 3]
        source = generate_source(seed, precision, kinds=kinds, is_sparse=is_sparse)
        if not parts or parts & footprint.list_parts(source):
            yield source


def measure_source(source: Source) -> Measurement:
    with tempfile.TemporaryDirectory() as directory:
        source_path = write_source(source, Path(directory))
        sizes = {processor: measure_footprint(source_path, processor) for processor in footprint.PROCESSORS}
    return Measurement(source, flatten_sizes(sizes))


def fit_part_bytes(measurements: list[Measurement], kept_bytes: pd.DataFrame) -> pd.DataFrame:
    """Return the bytes of each part that `kept_bytes` lacks, by least squares on the relative errors."""
    parts = pd.DataFrame([dict.fromkeys(footprint.list_parts(source), 1.0) for source, _ in measurements])
    parts = parts.fillna(0).sort_index(axis=1)
    kept_sizes = parts.reindex(columns=kept_bytes.index, fill_value=0) @ kept_bytes
    parts = parts.drop(columns=kept_bytes.index, errors="ignore")
    data_bytes = pd.DataFrame([footprint.count_data_bytes(source) for source, _ in measurements])
    all_sizes = np.array([sizes for _, sizes in measurements])
    columns = {}
    for name, (_, memory), sizes in zip(SIZE_COLUMNS, SIZE_KEYS, all_sizes.T, strict=True):
        known_sizes = data_bytes[memory] + kept_sizes[name]
        columns[name] = np.linalg.lstsq(parts.to_numpy() / sizes[:, None], 1 - known_sizes / sizes)[0]
    return pd.DataFrame(columns, parts.columns).round().astype(int)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=[], help="fit only these, and keep the others. Default: all")
    parser.add_argument("--fit-models", type=int, default=300)
    parser.add_argument("--test-models", type=int, default=60)
    arguments = parser.parse_args()
    sources = islice(generate_sources(set(arguments.parts)), arguments.fit_models + arguments.test_models)
    with ThreadPoolExecutor() as pool:
        measurements = list(pool.map(measure_source, sources))
    by_arithmetic = defaultdict(list)
    for measurement in measurements[: arguments.fit_models]:
        by_arithmetic[footprint.get_arithmetic_name(measurement.source)].append(measurement)
    tables = {}
    for name, table in pd.read_csv(footprint.PART_BYTES_PATH, index_col="part").groupby("arithmetic")[SIZE_COLUMNS]:
        kept_bytes = table.drop(arguments.parts or table.index, errors="ignore")
        tables[name] = pd.concat([kept_bytes, fit_part_bytes(by_arithmetic[name], kept_bytes)]).sort_index()
    pd.concat(tables, names=INDEX_COLUMNS).to_csv(footprint.PART_BYTES_PATH)

    test_measurements = measurements[arguments.fit_models :]
    ratios = [flatten_sizes(footprint.estimate_footprint(source)) / sizes for source, sizes in test_measurements]
    errors = abs(pd.DataFrame(ratios, columns=SIZE_COLUMNS) - 1)
    print("Relative errors on other models:", errors.quantile([0.5, 0.9, 1]).round(3), sep="\n")


if __name__ == "__main__":
    main()
