"""How much the size of the selected net changes with the order of a table's rows."""

from pathlib import Path

from benchmarks.accuracy.problems import PROBLEMS
from netsize import NetsizeRegressor

ORDER_COUNT = 4
PROBLEM = PROBLEMS["concrete"]


def main() -> None:
    frame = PROBLEM.load_table(Path())
    for seed in range(ORDER_COUNT):
        features = frame.sample(frac=1, random_state=seed)
        targets = features.pop(PROBLEM.target)
        model = NetsizeRegressor().fit(features, targets).model_
        print(f"{model.bytes:,} bytes", flush=True)


if __name__ == "__main__":
    main()
