"""Seeded tables of the kinds that users bring. The last column is the target, and another seed gives new rows."""

import numpy as np
import pandas as pd


def make_titanic():
    """The Titanic's survival counts (Dawson, 1995), expanded to 2,201 rows."""
    counts = {
        "No": [0, 0, 35, 0, 0, 0, 17, 0, 118, 154, 387, 670, 4, 13, 89, 3],
        "Yes": [5, 11, 13, 0, 1, 13, 14, 0, 57, 14, 75, 192, 140, 80, 76, 20],
    }
    levels = [list(counts), ["Child", "Adult"], ["Male", "Female"], ["First", "Second", "Third", "Crew"]]
    index = pd.MultiIndex.from_product(levels, names=["survived", "age", "sex", "class"])
    table = index.repeat(counts["No"] + counts["Yes"]).to_frame(index=False)
    return table[["age", "sex", "class", "survived"]].sample(frac=1, random_state=0)


def make_claims(row_count, seed):
    """Independent rows with 24 distinct inputs and a Poisson target."""
    rng = np.random.default_rng(seed)
    region = rng.choice(4, row_count, p=[0.5, 0.25, 0.15, 0.1])
    vehicle = rng.choice(3, row_count, p=[0.6, 0.3, 0.1])
    is_young = rng.random(row_count) < 0.2
    rate = 0.15 * np.array([1, 1.5, 0.7, 2])[region] * np.array([1, 1.5, 3])[vehicle] * (1 + 1.5 * is_young)
    columns = {"region": np.array(["north", "south", "east", "west"])[region], "young": is_young}
    return pd.DataFrame(columns).assign(vehicle=np.array(["car", "van", "bike"])[vehicle], claims=rng.poisson(rate))


def make_integer_rule(row_count, seed):
    """Small integers, and a class that two of them determine."""
    table = pd.DataFrame(np.random.default_rng(seed).integers(3, size=(row_count, 4)), columns=list("abcd"))
    return table.assign(y=(table["a"] == 2) & (table["d"] == 1))


def make_orders(row_count, seed):
    """`customer` identifies the row, and the noise has a standard deviation of 1."""
    rng = np.random.default_rng(seed)
    x1, x2 = rng.normal(size=(2, row_count)).round(3)
    y = (2 * x1 + np.sin(2 * x2) + rng.normal(0, 1, row_count)).round(3)
    return pd.DataFrame({"customer": [f"c{seed}x{index}" for index in range(row_count)], "x1": x1, "x2": x2, "y": y})


def make_copied_orders(row_count, seed):
    """Each order occurs three times."""
    return pd.concat([make_orders(row_count // 3, seed)] * 3, ignore_index=True)


def make_overcurrent(row_count, seed):
    """In 0.8% of the rows `current` is about 500 instead of 5, and exactly those rows are faults."""
    rng = np.random.default_rng(seed)
    is_fault = rng.random(row_count) < 0.008
    current = np.where(is_fault, rng.normal(500, 50, row_count), rng.normal(5, 1, row_count)).round(2)
    temperature = rng.normal(40, 5, row_count).round(1)
    return pd.DataFrame({"current": current, "temperature": temperature, "state": np.where(is_fault, "fault", "ok")})


def make_sales(row_count, seed, log_scale=1.5):
    """A log-normal input, to which y is proportional."""
    rng = np.random.default_rng(seed)
    size = np.exp(log_scale * rng.normal(size=row_count))
    price = rng.normal(10, 1, row_count)
    return pd.DataFrame({"size": size, "price": price, "y": size * price * np.exp(0.1 * rng.normal(size=row_count))})


def make_long_tail(row_count, seed):
    """A log-normal input beside effects that a linear model cannot fit."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=list("abc"))
    table["size"] = np.exp(rng.normal(size=row_count))
    return table.assign(y=2 * table["size"] + 2 * np.sin(2 * table["a"]) + rng.normal(size=row_count))


def make_efficiency(row_count, seed):
    """No noise. `load` follows `rating`, so most of the inputs' bounding box holds no rows."""
    rng = np.random.default_rng(seed)
    rating = np.exp(rng.uniform(0, 2.5, row_count))
    load = rating * rng.uniform(0.5, 1.1, row_count)
    table = pd.DataFrame({"rating": rating, "load": load, "temperature": rng.uniform(0, 60, row_count)})
    return table.assign(y=compute_efficiency(table))


def compute_efficiency(table):
    return 1 / (1 + 4 * (table["load"] / table["rating"] - 0.8) ** 2 + 0.0002 * (table["temperature"] - 20) ** 2)


def make_zero_inflated(row_count, seed):
    """About 80% of the targets are 0."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=list("abc"))
    is_positive = table["a"] + rng.normal(size=row_count) > 1.2
    return table.assign(y=is_positive * rng.gamma(4, np.exp(0.3 * table["b"])))


def make_rare_class(row_count, seed):
    """About 4% of the rows fail."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=list("abcd"))
    logits = -5 + 1.5 * table["a"] + 1.5 * abs(table["b"]) - 0.5
    return table.assign(y=np.where(rng.logistic(size=row_count) < logits, "failure", "ok"))


def make_weak_signal(row_count, seed, slope=0.08):
    """Six inputs explain 3.7% of the variance, so the best RMSE is within 2% of the mean's."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 6))).add_prefix("x")
    return table.assign(y=slope * table.sum(axis=1) + rng.normal(size=row_count))


def make_correlated(row_count, seed):
    """The target depends on a small difference between inputs that follow each other closely."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 1)) + 0.1 * rng.normal(size=(row_count, 5))).add_prefix("x")
    return table.assign(y=10 * (table["x0"] - table["x1"]) + 0.5 * rng.normal(size=row_count))
