"""`pippin run` on arrays, pictures and folders."""

import csv
import json
import os
import re
import resource
import struct
import subprocess
import sys
import time
import zlib

import numpy as np
import pytest
import small_models
from conftest import ROOT
from coremltools.models.neural_network import flexible_shape_utils
from PIL import Image, ImageOps
from plain_networks import network, picture_identity, scaling

WIDTH, HEIGHT = 40, 24
PIXELS = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
PHOTO = Image.fromarray(PIXELS)


@pytest.fixture(scope="module")
def identity(save_model):
    return save_model(picture_identity(WIDTH, HEIGHT))


@pytest.fixture(scope="module")
def doubler(save_model):
    return save_model(scaling((2, 3)))


@pytest.fixture(scope="module")
def two_way(save_model):
    builder = network({"a": (3,), "b=c": (3,)}, ["sum", "product"])
    builder.add_add_broadcastable("add", ["a", "b=c"], "sum")
    builder.add_multiply_broadcastable("multiply", ["a", "b=c"], "product")
    return save_model(builder)


def assert_same_picture(path, expected, levels=0):
    np.testing.assert_allclose(
        np.asarray(Image.open(path), int), np.asarray(expected, int), atol=levels
    )


@pytest.mark.parametrize(
    "dtype", ["<f2", "<f4", ">f4", "<f8", ">f8", "i1", "u1", "<i2", ">i4", "<i8", "?"]
)
@pytest.mark.parametrize("order", "CF")
def test_reads_what_numpy_saves(cli, doubler, tmp_path, dtype, order):
    x = np.arange(6).reshape(2, 3).astype(dtype, order=order)
    np.save(tmp_path / "x.npy", x)
    cli("run", doubler, "-i", "x.npy", "-o", "y.npy")
    np.testing.assert_array_equal(
        np.load(tmp_path / "y.npy"), 2 * x.astype(np.float32), strict=True
    )


def test_names_inputs_and_outputs(cli, two_way, tmp_path):
    np.save(tmp_path / "k=v.npy", [1.0, 2, 3])
    inputs = ["-i", "a=k=v.npy", "-i", "b=c=[4, 5, 6]"]
    cli("run", two_way, *inputs, "-o", "product=p.npy", "-o", "all.json")
    assert np.load(tmp_path / "p.npy").tolist() == [4, 10, 18]
    expected = {"sum": [5, 7, 9], "product": [4, 10, 18]}
    assert json.loads((tmp_path / "all.json").read_text()) == expected
    assert json.loads(cli("run", two_way, *inputs, "--json").stdout) == expected


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["-i", "a=x.npy"], ["b=c"]),
        (["-i", "A=x.npy"], ["'A'", "'a', 'b=c'"]),
        (["-i", "x.npy"], ["which of 'a', 'b=c'"]),
        (["-i", "a=x.npy", "-i", "a=x.npy"], ["'a' is given twice"]),
        (["-i", "a=x.npy", "-i", "b=c=wide.npy"], ["b=c", "(3", "(4"]),
        (["-i", "a=gone.npy"], ["gone.npy", "No such file"]),
        (["-i", "a=short.npy"], ["short.npy", "truncated"]),
        (["-i", "a=text.npy"], ["text.npy", "U1"]),
        (["-i", "a=x.npy", "-i", "b=c=x.npy", "-o", "sum=y.gif"], ["y.gif", ".npy"]),
        (["-i", "a=x.npy", "-i", "b=c=x.npy", "-o", "summ=y.npy"], ["summ"]),
        (["-i", "a=x.npy", "-i", "b=c=x.npy", "-o", "sum=no/y.npy"], ["no/y.npy"]),
        (["--memory", "lots"], ["lots", "MB"]),
    ],
)
def test_mistakes_are_named_and_nothing_is_lost(cli, two_way, tmp_path, words, said):
    np.save(tmp_path / "x.npy", np.ones(3))
    np.save(tmp_path / "wide.npy", np.ones(4))
    np.save(tmp_path / "text.npy", ["a", "b", "c"])
    (tmp_path / "short.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    (tmp_path / "old.npy").write_text("kept")
    before = sorted(tmp_path.iterdir())
    message = cli("run", two_way, "-o", "product=old.npy", *words, status=2).stderr
    assert all(part in message for part in said), message
    assert sorted(tmp_path.iterdir()) == before
    assert (tmp_path / "old.npy").read_text() == "kept"


@pytest.mark.parametrize("name", ["y.png", "y.jpg", "y.npy"])
def test_a_failed_write_leaves_the_old_file(cli, identity, tmp_path, name):
    PHOTO.save(tmp_path / "x.png")
    (tmp_path / name).write_text("kept")
    message = cli(
        "run",
        identity,
        "-i",
        "x.png",
        "-o",
        name,
        status=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
    ).stderr
    assert name in message
    assert (tmp_path / name).read_text() == "kept"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("padding", [1_000, 40_000_000])
def test_keeping_a_flexible_model_needs_no_room_for_files(cli, save_model, padding):
    spec = small_models.scaling((2,), disable_rank5_shape_mapping=False).spec
    spec.description.metadata.userDefined["padding"] = " " * padding
    arguments = ["run", save_model(spec), "-i", "[[1, 2], [3, 4]]", "--json"]
    result = cli(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))
    assert np.ravel(json.loads(result.stdout)["y"]).tolist() == [2, 4, 6, 8]


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        *[(mode, "x.png", {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        ("P", "x.png", {"transparency": 3, "bits": 4}),
        ("RGB", "really-a-png.jpg", {"format": "PNG"}),
        *[(mode, "x.JPEG", {}) for mode in ("RGB", "L", "CMYK")],
        ("RGB", "x.jpg", {"progressive": True}),
    ],
)
def test_reads_pictures_as_pillow_does(cli, identity, tmp_path, mode, name, options):
    picture = PHOTO.quantize(16) if mode == "P" else PHOTO.convert(mode)
    if "A" in mode:
        picture.putalpha(77)
    picture.save(tmp_path / name, **options)
    cli("run", identity, "-i", name, "-o", "y.png")
    assert_same_picture(tmp_path / "y.png", Image.open(tmp_path / name).convert("RGB"), levels=1)


def test_scales_sixteen_bits(cli, save_model, tmp_path):
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save(tmp_path / "x.png")
    cli("run", save_model(picture_identity(WIDTH, HEIGHT, "L")), "-i", "x.png", "-o", "y.png")
    assert_same_picture(tmp_path / "y.png", PIXELS[..., 0])


@pytest.mark.parametrize("name", ["x.jpg", "x.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_turns_pictures_upright(cli, identity, tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    (PHOTO.rotate(90, expand=True) if orientation > 4 else PHOTO).save(tmp_path / name, exif=exif)
    assert cli("run", identity, "-i", name, "-o", "y.png").stderr == ""
    assert_same_picture(tmp_path / "y.png", ImageOps.exif_transpose(Image.open(tmp_path / name)), 1)


@pytest.mark.parametrize("color", ["RGB", "BGR", "L"])
def test_colours_keep_their_meaning(cli, save_model, tmp_path, color):
    PHOTO.save(tmp_path / "x.png")
    cli(
        "run",
        save_model(picture_identity(WIDTH, HEIGHT, color)),
        "-i",
        "x.png",
        "-o",
        "y.png",
        "-o",
        "y.npy",
        "-o",
        "y.jpg",
    )
    expected = PHOTO.convert("L") if color == "L" else PHOTO
    assert_same_picture(tmp_path / "y.png", expected, levels=1)
    assert_same_picture(tmp_path / "y.png", np.load(tmp_path / "y.npy"))
    expected.save(tmp_path / "pillow.jpg", quality=95)
    assert_same_picture(tmp_path / "y.jpg", Image.open(tmp_path / "pillow.jpg"), levels=4)


@pytest.mark.parametrize("size", [(131, 77), (13, 9), (40, 100)])
def test_fits_a_picture_and_says_so(cli, identity, tmp_path, size):
    picture = PHOTO.resize(size, Image.Resampling.NEAREST)
    picture.save(tmp_path / "x.png")
    said = cli("run", identity, "-i", "x.png", "-o", "y.png").stderr
    assert f"from {size[0]}x{size[1]} to 40x24" in said
    assert_same_picture(
        tmp_path / "y.png", picture.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR), 1
    )


def test_crops_the_middle(cli, identity, tmp_path):
    ImageOps.expand(PHOTO, (9, 0)).save(tmp_path / "x.png")
    cli("run", identity, "-i", "x.png", "--crop", "-o", "y.png")
    assert_same_picture(tmp_path / "y.png", PHOTO)


@pytest.mark.parametrize(
    ("given", "fitted"), [((33, 17), (33, 17)), ((128, 64), (64, 32)), ((8, 4), (32, 16))]
)
def test_a_ranged_input_keeps_the_proportions(cli, save_model, tmp_path, given, fitted):
    spec = picture_identity(WIDTH, HEIGHT).spec
    sizes = flexible_shape_utils.NeuralNetworkImageSizeRange((16, 64), (16, 64))
    for name in "xy":
        flexible_shape_utils.update_image_size_range(spec, name, sizes)
    PHOTO.resize(given).save(tmp_path / "x.png")
    cli("run", save_model(spec), "-i", "x.png", "-o", "y.png")
    assert Image.open(tmp_path / "y.png").size == fitted


@pytest.mark.parametrize("shape", [(3, HEIGHT, WIDTH), (1, HEIGHT, WIDTH, 3)])
def test_a_picture_meets_an_array_only_with_a_scale(cli, save_model, tmp_path, shape):
    model = save_model(scaling(shape, 1.0))
    PHOTO.save(tmp_path / "x.png")
    assert "--white" in cli("run", model, "-i", "x.png", status=2).stderr
    cli("run", model, "-i", "x.png", "--white", "1", "-o", "y.npy", "-o", "y.png")
    expected = PIXELS.transpose(2, 0, 1) if shape[0] == 3 else PIXELS[np.newaxis]
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected / 255, rtol=1e-6)
    assert_same_picture(tmp_path / "y.png", PHOTO)


@pytest.mark.parametrize("name", ["x.png", "x.jpg"])
def test_refuses_a_truncated_picture(cli, identity, tmp_path, name):
    PHOTO.save(tmp_path / name)
    os.truncate(tmp_path / name, (tmp_path / name).stat().st_size - 200)
    assert f"{name}: it is truncated" in cli("run", identity, "-i", name, status=2).stderr


def test_refuses_a_picture_past_the_limit(cli, identity, tmp_path):
    PHOTO.save(tmp_path / "x.png")
    data = bytearray((tmp_path / "x.png").read_bytes())
    data[16:24] = struct.pack(">II", 90_000, 90_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "x.png").write_bytes(data)
    assert "limit is 500 megapixels" in cli("run", identity, "-i", "x.png", status=2).stderr


def test_prints_a_classifier_s_top_labels(cli, save_model):
    builder = network({"x": (3,)}, mode="classifier")
    builder.add_activation("same", "LINEAR", "x", "y", [1, 0])
    builder.set_class_labels(["cat", "\x1b[31mdog", "eel"])
    printed = cli("run", save_model(builder), "-i", "[0.2, 0.7, 0.1]", "--top", "2").stdout
    assert "\x1b" not in printed and "eel" not in printed
    assert printed.index("0.7000") < printed.index("0.2000  cat")


@pytest.fixture
def album(tmp_path):
    folder = tmp_path / "album"
    folder.mkdir()
    for name in ("a.png", "b.png", "b.JPG", "z.png"):
        PHOTO.save(folder / name)
    (folder / "broken.png").write_text("no picture")
    (folder / "notes.txt").write_text("no picture either")
    return folder


def test_a_folder_goes_on_after_a_bad_picture(cli, identity, album, tmp_path):
    said = cli("run", identity, "-i", album, "-o", "done", status=1).stderr
    assert "broken.png" in said and "4 of 5" in said
    assert sorted(os.listdir(tmp_path / "done")) == ["a.png", "b.JPG.png", "b.png.png", "z.png"]
    assert_same_picture(tmp_path / "done/z.png", PHOTO)
    assert "would replace" in cli("run", identity, "-i", album, "-o", "album/", status=2).stderr


def test_a_terminal_shows_a_bar_while_a_folder_runs(pippin_path, identity, tmp_path):
    folder = tmp_path / "many"
    folder.mkdir()
    os.mkfifo(folder / "a.png")
    PHOTO.save(folder / "b.png")
    screen, terminal = os.openpty()
    command = [pippin_path, "run", identity, "-i", folder, "-o", tmp_path / "done"]
    with subprocess.Popen(command, stderr=terminal), open(folder / "a.png", "wb") as slow:
        time.sleep(1.1)  # The bar waits for a second.
        slow.write((folder / "b.png").read_bytes())
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert re.search(r"\[#+ +\]  50%, \d+ s left  1 of 2", shown)


def test_a_folder_gives_a_table(cli, save_model, album, tmp_path):
    builder = network({"x": (3, HEIGHT, WIDTH)})
    builder.add_reduce_mean("mean", "x", "y", reduce_all=True)
    cli("run", save_model(builder), "-i", album, "--white", "255", "-o", "means.csv", status=1)
    rows = list(csv.DictReader((tmp_path / "means.csv").read_text().splitlines()))
    assert [row["file"] for row in rows] == ["a.png", "b.JPG", "b.png", "z.png"]
    assert float(rows[0]["y"]) == pytest.approx(PIXELS.mean(), rel=1e-5)


def test_the_demo_lights_edges_and_darkens_the_rest(cli, tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/demo/make_neon.py", tmp_path], check=True)
    cli("run", "neon.mlpackage", "-i", "flower.png", "-o", "neon.png")
    flower, neon = (
        np.asarray(Image.open(tmp_path / name), int).sum(2) for name in ("flower.png", "neon.png")
    )
    assert neon[:, 1:][np.diff(flower) != 0].min() > 100
    assert neon[360, 640] == 0
