import numpy as np
import pytest

from netsize.data.reading import read_table


@pytest.mark.parametrize(
    ("name", "shape", "category_count", "column", "missing_count"),
    [
        ("auto-mpg.data", (398, 9), 1, "horsepower", 6),
        ("housing.csv", (20640, 10), 1, "total_bedrooms", 207),
        ("ENB2012_data.xlsx", (768, 10), 0, "Y1", 0),
        ("airfoil_self_noise.dat", (1503, 6), 0, "TARGET", 0),
        ("penguins_raw.csv", (344, 17), 8, "Body Mass (g)", 2),
        ("AirQualityUCI.csv", (9357, 15), 1, "C6H6(GT)", 366),
    ],
)
def test_read_table_real_file_gives_expected_shape_and_dtypes(
    shared_data, name, shape, category_count, column, missing_count
):
    frame = read_table(shared_data / "wild" / name, missing=[-200])
    assert (frame.shape, (frame.dtypes == "category").sum()) == (shape, category_count)
    assert (frame[column].dtype, frame[column].isna().sum()) == ("float64", missing_count)


@pytest.mark.parametrize(
    ("name", "sources"),
    [
        ("wine_red", ["winequality-red.csv", "openml_44972_red_wine.arff"]),
        ("wine_white", ["winequality-white.csv", "openml_44971_white_wine.arff"]),
        ("delta_ailerons", ["delta_ailerons.arff"]),
        ("delta_elevators", ["delta_elevators.arff"]),
        ("bank8fm", ["bank8FM.arff", "openml_572_bank8FM.arff"]),
    ],
)
def test_read_table_paper_table_equals_its_sources(shared_data, name, sources):
    path = shared_data / "paper" / f"{name}.csv"
    expected = np.loadtxt(path, delimiter=",", skiprows=1)
    for copy in [path, *(shared_data / "sources" / source for source in sources)]:
        np.testing.assert_array_equal(read_table(copy).head(len(expected)), expected)
