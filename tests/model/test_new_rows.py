"""A model reads new rows the way its table was written, or rejects them with the column's name."""

import contextlib
import csv
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.models import fit_quick_model

from netsize import UserError

FREIGHT = Path(__file__).parent / "freight"
ROW = {"day": "2022-01-23", "km": 8454, "load": 3.2, "discount": 0.07, "depot": "007", "urgent": "true"}
ROW |= {"insured": "no", "rare": 0}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def freight(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("freight")):
        return fit_quick_model(FREIGHT / "freight.csv", "price", steps=600)[0]


def test_predict_table_without_target_gives_same_predictions(freight):
    predictions = freight.predict(FREIGHT / "freight.csv")
    assert np.array_equal(freight.predict(FREIGHT / "predict_without_target.csv"), predictions)
    np.testing.assert_allclose(predictions[:3], [156.19, 62.8, 96.35], rtol=0.15)


def test_predict_one_row_in_any_container_gives_same_prediction(freight, tmp_path):
    expected = freight.predict(FREIGHT / "predict_reference.csv")
    pd.DataFrame([ROW]).to_csv(tmp_path / "plain.csv", index=False)
    (tmp_path / "single_row.csv").write_text(";".join(ROW) + "\n23/01/2022;8.454;3 kg;7%;007;true;no;0\n")
    resaved = pd.DataFrame([ROW | {"depot": 7, "urgent": True, "insured": False}])
    values = list(ROW.values())
    for rows in (
        *(FREIGHT / "predict_excel_resaved.csv", tmp_path / "plain.csv", resaved, resaved.astype("category")),
        *(ROW, [ROW], pd.Series(ROW), {name: [value] for name, value in ROW.items()}),
        *(values, [values], np.array([values], object), np.array([[*values, 1]])),
    ):
        assert freight.predict(rows) == expected, rows
    assert freight.predict(tmp_path / "single_row.csv") == freight.predict(ROW | {"load": 3})
    assert freight.predict(FREIGHT / "predict_date_order.csv") == freight.predict(ROW | {"day": "2022-02-03"})


@pytest.mark.parametrize(
    ("rows", "message_pattern"),
    [
        (FREIGHT / "predict_bare_percent.csv", "'discount'.*7%"),
        (FREIGHT / "predict_other_unit.csv", "'load'.*in g.*kg"),
        (ROW | {"discount": 7}, "'discount'"),
        (ROW | {"km": "5%"}, "'km'"),
        (ROW | {"day": "03-02-2022"}, "'day'.*--dates"),
        (np.zeros((2, 3)), "3 columns and no header"),
        (3, "not a table"),
    ],
)
def test_predict_conflicting_or_ambiguous_rows_raises_user_error(freight, rows, message_pattern):
    with pytest.raises(UserError, match=message_pattern):
        freight.predict(rows)


def test_predict_far_outside_range_is_bounded_and_warns_with_column_name(freight):
    with pytest.warns(UserWarning, match="'km': 2 value.* far outside .* lines 2-3"):
        predictions = freight.predict(FREIGHT / "predict_far_outside.csv")
    assert ((predictions > 20) & (predictions < 250)).all()
    with pytest.warns(UserWarning, match="'depot': 1 cell.* new label"):
        freight.predict(ROW | {"depot": "B9"})
    with warnings.catch_warnings(action="error"):
        freight.predict(FREIGHT / "predict_reference.csv")


@pytest.mark.parametrize("first", ["-,-,-", "ann,tbd,tbd", "#12 Elm Street,1,2", "#12 Elm Street,,", "sum,3,4", ",,"])
@pytest.mark.parametrize("last", ["sum,3,4", "Total,50,1", "Note the gap in this row,,", "#7 Oak Lane,2,"])
def test_predict_rows_resembling_comments_or_totals_are_all_kept(project, first, last):
    rows = [f"{['ann', 'bo'][row % 2]},{row % 7},{row % 5},{row % 7 + row / 9}" for row in range(40)]
    Path("t.csv").write_text("\n".join(["name,a,b,y", *rows]))
    Path("new.csv").write_text("\n".join(["name,a,b", first, "bo,1,2", "ann,5,1", last]))
    model = fit_quick_model("t.csv", "y")[0]
    predicted = model.predict("new.csv")
    assert len(predicted) == 4 and np.allclose(predicted[1:3], model.predict([["bo", 1, 2], ["ann", 5, 1]]))


def generate_table(rng):
    row_count = int(rng.integers(40, 90))
    columns = {
        "whole": rng.integers(10 ** rng.integers(4), 20_000, row_count).astype(float),
        "fraction": rng.uniform(1, rng.choice([9, 900, 9000]), row_count).round(rng.choice([1, 3])),
        "share": rng.integers(0, 60, row_count) / 100,
        "mass": rng.uniform(0, 9, row_count).round(1),
        "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 500, row_count), "D"),
        "code": rng.choice(["007", "012", "A3", "North side"], row_count),
        "flag": rng.random(row_count) < 0.5,
    }
    table = pd.DataFrame({name: columns[name] for name in rng.permutation(list(columns))[: rng.integers(1, 8)]})
    if "mass" in table and len(table.columns) > 1:
        table.loc[rng.random(row_count) < 0.1, "mass"] = np.nan
    return table.assign(y=rng.normal(50, 9, row_count).round(2))


def write_in_random_format(table, path, rng, slash_date_format):
    """Write `table` as CSV. `slash_date_format` is fixed per table, since one 01/02/2021 cannot reveal its order."""

    def choose(*options):
        return options[rng.integers(len(options))]

    separator = choose(",", ";", "\t")
    grouping_and_decimal_marks = choose(",.", ".,")
    grouping = choose("", ",")
    date_format = choose("%Y-%m-%d", slash_date_format, "%d.%m.%Y", "%d %b %Y")
    unit = choose("", " kg")
    uses_percent = choose(True, False)
    boolean_labels = choose(("no", "yes"), ("FALSE", "TRUE"), "01")
    missing_token = choose("", "NA")
    format_name = choose(str, str.upper)

    def format_number(value):
        return f"{value:{grouping}.10g}".translate(str.maketrans(",.", grouping_and_decimal_marks))

    formatters = {
        "share": lambda value: f"{round(100 * value)}%" if uses_percent else format_number(value),
        "mass": lambda value: missing_token if np.isnan(value) else format_number(value) + unit,
        "day": lambda value: value.strftime(date_format),
        "code": choose(str, lambda label: label.lstrip("0").upper()) if path == "new.csv" else str,
        "flag": lambda value: boolean_labels[int(value)],
    }
    formatted_columns = [map(formatters.get(name, format_number), table[name]) for name in table]
    with Path(path).open("w", encoding=choose("utf-8", "utf-8-sig", "utf-16"), newline="") as file:
        file.write(choose("", "", "Inventory of 2021\n\n", "# exported today\n"))
        writer = csv.writer(file, delimiter=separator, quoting=choose(csv.QUOTE_MINIMAL, csv.QUOTE_ALL))
        writer.writerow(map(format_name, table))
        writer.writerows(zip(*formatted_columns, strict=True))


def compare_formatted_subsets(seed):
    """Yield for each random subset whether its predictions match the clean file's, or None if it was rejected."""
    rng = np.random.default_rng(seed)
    table = generate_table(rng)
    slash_date_format = ["%d/%m/%Y", "%m/%d/%Y"][seed % 2]
    table.to_csv("clean.csv", index=False)
    expected = fit_quick_model("clean.csv", "y", optimizer="lm")[0].predict("clean.csv")
    write_in_random_format(table, "styled.csv", rng, slash_date_format)
    column_pattern = f"(?i)column '({'|'.join(table)})'"
    try:
        model = fit_quick_model("styled.csv", "y", optimizer="lm")[0]
    except UserError as error:
        assert re.search(column_pattern, str(error)), seed
        return
    for _ in range(6):
        row_indices = rng.permutation(len(table))[: rng.choice([1, 1, 2, 5, 40])]
        columns = rng.permutation(table.columns[: rng.choice([-1, 99])])
        write_in_random_format(table.loc[row_indices, columns], "new.csv", rng, slash_date_format)
        try:
            yield bool(np.allclose(model.predict("new.csv"), expected[row_indices], rtol=1e-9))
        except UserError as error:
            assert re.search(column_pattern, str(error)), seed
            yield None


@pytest.mark.slow
def test_predict_random_file_formats_matches_clean_file_or_names_column(project):
    outcomes = [outcome for seed in range(30) for outcome in compare_formatted_subsets(seed)]
    assert False not in outcomes and outcomes.count(True) > 0.8 * 30 * 6
