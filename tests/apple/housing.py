"""A seeded table in place of the one that coremltools' tests download."""

import numpy as np

ROWS = 506
# Each column's name, range and decimals. Those without decimals serve the tests as categories.
COLUMNS = {
    "CRIM": (0, 90, 3),
    "ZN": (0, 100, 1),
    "INDUS": (0, 28, 2),
    "CHAS": (0, 1, 0),
    "NOX": (0.3, 0.9, 3),
    "RM": (3, 9, 3),
    "AGE": (2, 100, 1),
    "DIS": (1, 12, 3),
    "RAD": (1, 9, 0),
    "TAX": (180, 720, 0),
    "PTRATIO": (12, 22, 1),
    "B": (0, 400, 2),
    "LSTAT": (1, 38, 2),
}


def load_boston():
    rng = np.random.default_rng(0)
    columns = [rng.uniform(low, high, ROWS).round(digits) for low, high, digits in COLUMNS.values()]
    data = np.column_stack(columns)
    signal = (data - data.mean(0)) / data.std(0) @ rng.normal(0, 2.5, len(COLUMNS))
    target = (25 + signal + rng.normal(0, 2, ROWS)).clip(5, 50).round(1)
    return {"data": data, "target": target, "feature_names": np.array(list(COLUMNS))}
