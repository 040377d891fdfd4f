"""`pippin run` on CSV, TSV and JSON Lines."""

import csv
import json
import subprocess

import pytest
from coremltools.models import datatypes, pipeline
from coremltools.models.feature_vectorizer import create_feature_vectorizer
from coremltools.proto import Model_pb2
from plain_networks import scaling

CLEAN = "id,floor area,rooms\n1,52.5,2\n2,1234.25,3\n3,-7,1\n"
PRICES = [3 * 52.5 + 20 + 1, 3 * 1234.25 + 30 + 1, 3 * -7 + 10 + 1]


@pytest.fixture(scope="module")
def pricer(save_model):
    """price = 3 * floor area + 10 * rooms + 1"""
    inputs = [("floor area", datatypes.Double()), ("rooms", datatypes.Int64())]
    linear = Model_pb2.Model(specificationVersion=1)
    linear.description.input.add(name="features").type.multiArrayType.shape.append(2)
    linear.description.output.add(name="price").type.doubleType.SetInParent()
    linear.glmRegressor.weights.add().value.extend([3, 10])
    linear.glmRegressor.offset.append(1)
    whole = pipeline.Pipeline(inputs, [("price", datatypes.Double())])
    whole.add_model(create_feature_vectorizer(inputs, "features")[0])
    whole.add_model(linear)
    return save_model(whole)


@pytest.fixture(scope="module")
def namer(save_model):
    labels = ['=HYPERLINK("x")', "+1", "@sum", "plain, with a comma", "-2+3"]
    spec = Model_pb2.Model(specificationVersion=1)
    spec.description.input.add(name="code").type.int64Type.SetInParent()
    spec.description.output.add(name="label").type.stringType.SetInParent()
    spec.categoricalMapping.int64ToStringMap.map.update(enumerate(labels))
    return save_model(spec)


def read_rows(path):
    return list(
        csv.reader(path.read_text().splitlines(), delimiter="\t" if path.suffix == ".tsv" else ",")
    )


SPELLINGS = {
    "clean": CLEAN.encode(),
    "crlf and a mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "carriage returns": CLEAN.replace("\n", "\r").encode(),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "a title": f"sep=,\nFlats; 2024,,\n\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n,,\n\n").encode(),
    "grouped digits": CLEAN.replace("1234.25", '"1,234.25"').encode(),
    "grouped by spaces": CLEAN.replace("1234", "1\u00a0234").encode(),
    "a row of totals": (CLEAN + "Total,1279.75,6\n").encode(),
    "no last line end": CLEAN.rstrip().encode(),
    "other case and spaces": CLEAN.replace("floor area", "Floor_Area").replace(",", " , ").encode(),
    "quotes and order": b'rooms,n,"floor area"\n2.0,"a,\n""b""",52.5\n"3",\xe9,1.23425e3\n1,,-7',
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spreadsheet_files_give_the_clean_result(cli, pricer, tmp_path, spelling):
    (tmp_path / "in.csv").write_bytes(SPELLINGS[spelling])
    cli("run", pricer, "-i", "in.csv", "-o", "out.csv")
    header, *rows = read_rows(tmp_path / "out.csv")
    assert header == ["price"] and [float(price) for (price,) in rows] == PRICES


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (CLEAN + "\n4,big,1\n", "row 6, column 'floor area': 'big' is not a number"),
        (CLEAN + "4,1,2.5\n", "row 5, column 'rooms'"),
        (CLEAN + "4,1,\n", "row 5, column 'rooms'"),
        (CLEAN + "4,1\n", "row 5, column 'rooms'"),
        (CLEAN + "4,1,234.5,2\n", "row 5: it has 4 cells"),
        (CLEAN + '4,1,"2\n', "row 5"),
        ('floor area,rooms\n"1,234",2\n', "row 2, column 'floor area': the decimal mark"),
        ("floor area;rooms\n1,5;2\n1.234;2\n", "row 3, column 'floor area': the decimal mark"),
        ("floor area,room\n1,2\n", "no column for 'rooms'"),
        ("floor area,rooms,rooms\n1,2,3\n", "columns 2 and 3"),
        ("", "empty"),
    ],
)
def test_an_unclear_table_is_refused_with_its_place(cli, pricer, tmp_path, text, said):
    (tmp_path / "in.csv").write_text(text)
    message = cli("run", pricer, "-i", "in.csv", "-o", "out.csv", status=2).stderr
    assert "in.csv" in message and said in message
    assert [file.name for file in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize(("mark", "area"), [(".", 1234), (",", 1.234)])
def test_the_decimal_mark_can_be_named(cli, pricer, tmp_path, mark, area):
    (tmp_path / "in.csv").write_text('floor area,rooms\n"1,234",0\n')
    printed = cli("run", pricer, "-i", "in.csv", "--decimal", mark).stdout
    assert float(printed.split()[1]) == pytest.approx(3 * area + 1)


def test_only_thousands_are_grouped(cli, pricer, tmp_path):
    (tmp_path / "in.csv").write_text("floor area;rooms\n1.5;0\n")
    assert "'1.5' is not" in cli("run", pricer, "-i", "in.csv", "--decimal", ",", status=2).stderr


def test_python_s_nan_is_a_missing_value(cli, pricer, tmp_path):
    (tmp_path / "in.jsonl").write_text(json.dumps({"floor area": float("nan"), "rooms": 1}))
    assert cli("run", pricer, "-i", "in.jsonl").stdout == "price\nnan\n"


def test_json_rows_in_and_out(cli, pricer, tmp_path):
    rows = [{"floor area": 52.5, "rooms": 2, "note": '}{"'}, {"Rooms": 3, "floor area": 1234.25}]
    (tmp_path / "in.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    (tmp_path / "in.json").write_text(json.dumps(rows, indent=2))
    cli("run", pricer, "-i", "in.jsonl", "-o", "out.json")
    cli("run", pricer, "-i", "in.json", "-o", "out.jsonl")
    expected = [{"price": price} for price in PRICES[:2]]
    assert json.loads((tmp_path / "out.json").read_text()) == expected
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == expected
    (tmp_path / "in.jsonl").write_text(json.dumps(rows[0]) + '\n{"rooms": 1}')
    assert "row 2: it has no 'floor area'" in cli("run", pricer, "-i", "in.jsonl", status=2).stderr


def test_rows_keep_their_order_across_batches(cli, pricer, tmp_path):
    (tmp_path / "in.tsv").write_text("floor area\n" + "".join(f"{i}\n" for i in range(60_000)))
    cli("run", pricer, "-i", "in.tsv", "-i", "rooms=2", "-o", "out.tsv")
    assert [float(price) for (price,) in read_rows(tmp_path / "out.tsv")[1:]] == [
        3 * i + 21 for i in range(60_000)
    ]


def test_labels_stay_text_in_a_spreadsheet(cli, namer, tmp_path):
    (tmp_path / "in.csv").write_text("code\n0\n1\n2\n3\n4\n")
    cli("run", namer, "-i", "in.csv", "-o", "out.csv")
    labels = [label for (label,) in read_rows(tmp_path / "out.csv")[1:]]
    assert labels == ['\'=HYPERLINK("x")', "+1", "'@sum", "plain, with a comma", "'-2+3"]


def test_a_value_that_the_model_refuses_is_given_its_row(cli, namer, tmp_path):
    (tmp_path / "in.csv").write_text("code\n0\n\n99\n")
    assert "in.csv, row 4" in cli("run", namer, "-i", "in.csv", status=2).stderr


@pytest.mark.parametrize("text", ["x[0],x[1]\n1,2\n", "x_1,x_0\n2,1\n", 'x\n"[1, 2]"\n'])
def test_arrays_spread_over_columns(cli, save_model, tmp_path, text):
    (tmp_path / "in.csv").write_text(text)
    assert cli("run", save_model(scaling((2,))), "-i", "in.csv").stdout == "y[0],y[1]\n2,4\n"


@pytest.mark.parametrize(("name", "right"), [("DecisionTree", 263), ("RandomForest", 271)])
def test_real_trees_score_as_in_scikit_learn(cli, shared_models, name, right):
    table = shared_models / "trees/data_test.csv"
    printed = cli("run", shared_models / f"trees/{name}.mlmodel", "-i", table).stdout
    truth = csv.DictReader(table.read_text().splitlines(), delimiter="\t")
    pairs = zip(csv.DictReader(printed.splitlines()), truth, strict=True)
    assert sum(row["label"] == known["label"] for row, known in pairs) == right


def test_standard_output_keeps_what_the_shell_put_there(pippin_path, pricer, tmp_path):
    (tmp_path / "in.csv").write_text("floor area,rooms\n1,1\n")
    (tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "log").open("a") as log:
        subprocess.run(
            [pippin_path, "run", pricer, "-i", tmp_path / "in.csv"], stdout=log, check=True
        )
    assert (tmp_path / "log").read_text() == "earlier\nprice\n14\n"
