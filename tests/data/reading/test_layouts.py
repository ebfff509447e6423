import gzip

import pytest

from netsize.data.reading import limits, read_table
from netsize.exceptions import UserError

PLAIN = "x,y,z\n1.5,2,3\n-4,5,6.25\n7,8,9\n"
VALUES = [[1.5, 2, 3], [-4, 5, 6.25], [7, 8, 9]]
HEADER, BODY = PLAIN.split("\n", 1)
LAYOUTS = {
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "aligned": PLAIN.replace(",", "  \t ").replace("\n", " \n  "),
    "space after commas": PLAIN.replace(",", ", "),
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "utf-16": PLAIN.encode("utf-16"),
    "true minus": PLAIN.replace("-", "\u2212"),
    "trailing separators": PLAIN.replace("\n", ",,\n"),
    "commented header": "# made today by me\n# " + PLAIN.replace(",", " "),
    "comment above": "# my own data\n" + PLAIN.replace(",", " "),
}
FILES_BY_NOTE = {
    "Results": "Results\n\n" + PLAIN,
    "Padded": "Padded,,\n,,\n" + PLAIN,
    "Wine, red": "Wine, red, dry\n\n" + PLAIN,
    "Exported": "Exported:,2024-01-31\n" + PLAIN,
    "inputs": "inputs,inputs,output\n" + PLAIN,
    "kg": f"{HEADER}\nkg,m,s\n{BODY}",
    "units": f"{HEADER}\n[1],-,(km/h)\n{BODY}",
    "Total": PLAIN + "Total,15,18.25\n",
    "Source": PLAIN + "Source: the inventory,,\n",
    "header again": PLAIN.replace("7,8", HEADER + "\n7,8"),
    "line 4, empty": PLAIN.replace("7,8", ",,\n7,8"),
    "# paused": PLAIN.replace("7,8", "# paused\n7,8"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_table_each_layout_gives_same_values(read_content, layout):
    frame = read_content(LAYOUTS[layout])
    assert (list(frame), frame.to_numpy().tolist()) == (["x", "y", "z"], VALUES)


@pytest.mark.parametrize("expected_note", FILES_BY_NOTE)
def test_read_table_non_data_lines_are_skipped_with_note(read_content, expected_note):
    frame = read_content(FILES_BY_NOTE[expected_note])
    assert (list(frame), frame.to_numpy().tolist()) == (["x", "y", "z"], VALUES)
    assert expected_note in " ".join(frame.attrs["notes"])


def test_read_table_clean_file_has_no_notes(read_content):
    assert read_content(PLAIN).attrs["notes"] == []


@pytest.mark.parametrize(
    ("text", "names", "row_count"),
    [
        (BODY, ["column_1", "column_2", "column_3"], 3),
        ("# a remark\n" + BODY, ["column_1", "column_2", "column_3"], 3),
        ("0,1,2\n" + BODY, ["0", "1", "2"], 3),
        ("land,2019,2020\nA,1,5\nB,3,4\n", ["land", "2019", "2020"], 2),
        (",a,b\n0,1,2\n1,3,4\n", ["column_1", "a", "b"], 2),
        ("a,a,a_2\n1,2,3\n", ["a", "a_3", "a_2"], 1),
        ("body mass\n1.5\n2.5\n", ["body mass"], 2),
        ("Length, mm;Mass, g\n1,5;2,5\n1,5;2,7\n", ["Length, mm", "Mass, g"], 2),
        ("name,city\nAnn,New York\nBo,Los Angeles\n", ["name", "city"], 2),
        ('a,b\n1,"two\nlines, here"\n2,x\n', ["a", "b"], 2),
        ("grade,n\ngood,1\nbad,2\naverage,3\n", ["grade", "n"], 3),
        ("Größe,°C\n1,2\n".encode("cp1252"), ["Größe", "°C"], 1),
        ("价格,<script>,=1+1\n1,2,3\n", ["价格", "<script>", "=1+1"], 1),
    ],
)
def test_read_table_header_variants_give_expected_names_and_row_count(read_content, text, names, row_count):
    frame = read_content(text)
    assert (list(frame), len(frame)) == (names, row_count)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "x,y\n", "no rows"),
        ("t.csv", bytes(range(256)), "not text"),
        ("t.csv", "x,y\n1,2\n3\n5,6\n", "line 3"),
        ("t.csv", "x,y\n1,2\n3,4,5\n5,6\n", "line 3"),
        ("t.csv", "x,y,z\n1,2,3\n4,5", "line 3"),
        ("t.csv", 'x,y,z\n1,a,2\n2,"b\n3,c,4\n', "Line 3 has a quotation mark"),
        ("t.csv", "1.5,oops\n3,4\n5,6\n", "unclear whether line 1"),
        ("t.csv.gz", PLAIN, "cannot be read"),
        ("t.csv.gz", gzip.compress(PLAIN.encode(), mtime=0)[:-12], "cannot be read"),
        ("t.xlsx", PLAIN, "workbook"),
        ("t.parquet", PLAIN, "cannot be read"),
        ("t.arff", PLAIN, "ARFF"),
        ("t.pkl", PLAIN, "not read"),
    ],
)
def test_read_table_invalid_file_error_names_file(read_content, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read_content(content, name)


def test_read_table_missing_file_or_directory_raises(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(UserError, match="Check the path"):
            read_table(path)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
def test_read_table_compressed_file_over_limit_raises(read_content, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 500)
    with pytest.raises(UserError, match="over the limit"):
        read_content(gzip.compress((PLAIN + BODY * 200).encode()), "t.csv.gz")
