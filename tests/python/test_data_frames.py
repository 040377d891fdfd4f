"""`predict_table`, against scikit-learn."""

import coremltools as ct
import numpy as np
import pandas as pd
import pippin
import pytest
import small_models
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    columns = {"a": random.normal(size=5000).round(2), "b": random.integers(0, 9, 5000)}
    return pd.DataFrame(columns, index=np.arange(5000)[::-1])


@pytest.fixture(scope="module")
def tree(frame):
    noise = np.random.default_rng(1).normal(size=len(frame))
    labels = np.where(frame.a + frame.b + noise > 4, "big", "small")
    return DecisionTreeClassifier(max_depth=3).fit(frame, labels)


@pytest.fixture(scope="module")
def model(load_model, tree):
    return load_model(ct.converters.sklearn.convert(tree, ["a", "b"], "size"))


@pytest.mark.parametrize("nullable", [False, True])
def test_a_frame_gives_a_frame(model, tree, frame, nullable):
    given = frame.assign(note="ignored")[["note", "b", "a"]]
    result = model.predict(given.convert_dtypes() if nullable else given)
    assert result.index.equals(frame.index)
    assert_array_equal(result["size"], tree.predict(frame))
    assert_allclose(result["classProbability[small]"], tree.predict_proba(frame)[:, 1])


def test_columns_give_columns(model, tree, frame):
    result = model.predict_table({"a": frame.a.to_numpy(), "b": frame.b.tolist()})
    assert_array_equal(result["size"], tree.predict(frame))
    assert_allclose(result["classProbability"]["big"], tree.predict_proba(frame)[:, 0])


def test_no_rows_give_no_rows(model, frame):
    assert len(model.predict_table(frame[:0])["size"]) == 0


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([{"a": 1.0, "b": 1}], "dictionary of columns, got list"),
        ({"a": [1.0]}, "input 'b' is missing"),
        ({"a": [1.0, 2.0], "b": [1]}, "'b' has 1 rows, but 'a' has 2"),
        ({"a": [1.0, None], "b": [1, 2]}, "row 1: input 'a': expected double, got None"),
        ({"a": [1.0] * 99 + ["x"], "b": [1] * 100}, "row 99: input 'a'.*got string"),
    ],
)
def test_a_fault_names_its_row_and_column(model, table, message):
    with pytest.raises(pippin.InputError, match=message):
        model.predict_table(table)


def test_a_column_of_dictionaries(load_model):
    rows = [{"x": 1.0}, {"x": 2.0, "y": 1.0}, {}, {"y": 5.0}]
    steps = [("words", DictVectorizer(sparse=False)), ("line", LinearRegression())]
    pipeline = Pipeline(steps).fit(rows, [1, 4, 0, 9])
    model = load_model(ct.converters.sklearn.convert(pipeline, "counts", "y"))
    assert_allclose(model.predict_table({"counts": rows})["y"], pipeline.predict(rows), atol=1e-9)


def test_a_network_takes_a_column_of_arrays(load_model):
    x = np.random.default_rng(0).random((7, 3))
    result = load_model(small_models.classifier(3, [7, 3, 5])).predict_table({"x": x})
    assert_array_equal(result["label"], np.take([7, 3, 5], x.argmax(1)))
    assert_allclose(result["y"][3], x[:, 1], rtol=1e-6)
