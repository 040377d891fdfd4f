"""Between pandas or NumPy tables and the native module's columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .description import FeatureDescription
from .errors import InputError


def is_data_frame(value: object) -> bool:
    return hasattr(value, "iloc") and hasattr(value, "columns")


def _column(values: Any, feature: FeatureDescription) -> Any:
    """An array of numbers, or else a list, which the native module walks."""
    if feature.kind in ("array", "int64", "double") and not isinstance(values, list | tuple):
        if hasattr(values, "iloc") and getattr(values.dtype, "kind", "O") in "biuf":
            # pandas' nullable columns would otherwise come as objects.
            values = (
                values.to_numpy(float, na_value=np.nan) if values.hasnans else values.to_numpy()
            )
        values = np.asarray(values)
        if values.dtype.kind in "biuf":
            return values
    is_flat = getattr(values, "ndim", None) == 1 and hasattr(values, "tolist")
    return values.tolist() if is_flat else list(values)


def input_columns(table: Any, inputs: Iterable[FeatureDescription]) -> dict[str, Any]:
    if not hasattr(table, "keys"):
        given = type(table).__name__
        raise InputError(f"expected a DataFrame or a dictionary of columns, got {given}")
    # A model's "0" is a DataFrame's 0.
    keys = {str(key): key for key in table}
    columns = {}
    for feature in inputs:
        if feature.name in keys:
            values = table[keys[feature.name]]
            values = values.to_numpy() if is_data_frame(values) else values
            columns[feature.name] = _column(values, feature)
    return columns


def output_columns(columns: dict[str, Any]) -> dict[str, Any]:
    """Turns each column of dictionaries into a dictionary of columns."""
    return {
        name: dict(zip(column[0], column[1].T, strict=True))
        if isinstance(column, tuple)
        else column
        for name, column in columns.items()
    }


def data_frame(columns: dict[str, Any], index: Any) -> Any:
    import pandas

    flat = {}
    for name, column in columns.items():
        if isinstance(column, dict):
            flat.update({f"{name}[{key}]": values for key, values in column.items()})
        else:
            flat[name] = list(column) if getattr(column, "ndim", 1) > 1 else column
    return pandas.DataFrame(flat, index=index, copy=False)
