"""`pippin inspect`, `explain`, `bench` and `devices`."""

import json
from html.parser import HTMLParser

import numpy as np
import pytest
from plain_networks import around_custom, network

HOSTILE = '<script>alert("x")</script>\x1b[2J'


@pytest.fixture(scope="module")
def model(save_model):
    builder = network({"x": (1, 4, 16, 16)})
    builder.add_convolution(
        HOSTILE,
        4,
        4,
        3,
        3,
        1,
        1,
        "same",
        1,
        np.ones((3, 3, 4, 4)),
        None,
        False,
        input_name="x",
        output_name="made",
    )
    builder.add_softmax_nd("softmax", "made", "y", axis=1)
    return save_model(builder)


def test_inspect_describes_a_model(cli, model):
    printed = cli("inspect", model, "--layers").stdout
    assert "x: float32 array (1, 4, 16, 16)" in printed and "made -> y" in printed
    assert "\x1b" not in printed
    described = json.loads(cli("inspect", model, "--json").stdout)
    assert [layer["name"] for layer in described["layers"]] == [HOSTILE, "softmax"]
    assert described["inputs"][0]["shape"] == [1, 4, 16, 16] and described["problems"] == []


def test_inspect_says_what_can_not_run(cli, save_model):
    model = save_model(around_custom((4,), beta=0.5))
    assert "'Mine' (beta = 0.5)" in cli("inspect", model).stdout
    assert "can run it" in cli("inspect", model, "--expression", "Mine=beta*x").stdout


def test_explain_covers_every_layer_within_the_budget(cli, model):
    plan = json.loads(cli("explain", model, "--json", "--memory", "4MB").stdout)
    assert 0 < plan["peak_bytes"] <= 4_000_000
    assert {layer for step in plan["steps"] for layer in step["layers"]} == {HOSTILE, "softmax"}
    assert all(
        step["device"] == "cpu" and step["kernel"] and step["reason"] for step in plan["steps"]
    )


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for key, value in attrs if key in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_names_stay_text(cli, model, tmp_path):
    cli("explain", model, "--html", "plan.html")
    text = (tmp_path / "plan.html").read_text()
    page = Page(text)
    assert "svg" in page.tags and "script" not in page.tags
    assert all(link.startswith("#") for link in page.links)
    assert '<script>alert("x")</script>' in page.text
    assert cli("explain", model, "--html").stdout == text


def test_bench_profiles_each_step(cli, model, tmp_path):
    steps = json.loads(cli("explain", model, "--json").stdout)["steps"]
    result = json.loads(cli("bench", model, "--runs", 4, "--json", "--trace", "trace.json").stdout)
    assert result["runs"] == 4 and 0 < result["fastest_seconds"] <= result["median_seconds"]
    assert [step["layers"] for step in result["steps"]] == [step["layers"] for step in steps]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "X"] == 4 * [
        step["kernel"] for step in steps
    ]
    assert "estimated" in cli("bench", model, "--runs", 1, "--profile").stdout


def test_devices_say_why_they_are_unusable(cli):
    devices = json.loads(cli("devices", "--json").stdout)
    assert devices[0] == {"id": "cpu", "usable": True}
    assert {device["id"].partition(":")[0] for device in devices} == {"cpu", "cuda", "opencl"}
    assert all(device["usable"] or device["problem"] for device in devices)
