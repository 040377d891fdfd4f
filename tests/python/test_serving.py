"""One model under threads, tasks, processes, signals and long loops."""

import asyncio
import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pippin
import pytest
import small_models
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image


@pytest.fixture(scope="module")
def doubling(load_model):
    return load_model(small_models.scaling((512, 512)), compute_units="cpu")


@pytest.fixture(scope="module")
def slow():
    """A model of many steps that takes some seconds, with its inputs."""
    graph = pippin.GraphBuilder()
    y = x = graph.input("x", (1024, 1024))
    for _ in range(500):
        y = graph.apply("tanh", y @ x)
    graph.output("y", y)
    return graph.build(compute_units="cpu"), {"x": np.ones((1024, 1024), np.float32)}


def full(value):
    return np.full((512, 512), value, np.float32)


def test_threads_share_a_model(doubling):
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda t: doubling.predict({"x": full(t)})["y"], range(100))
    for t, y in enumerate(results):
        assert_array_equal(y, 2 * t)


def test_a_list_gives_a_list(doubling):
    results = doubling.predict([{"x": full(t)} for t in range(5)])
    assert [result["y"][0, 0] for result in results] == [0, 2, 4, 6, 8]
    with pytest.raises(KeyError, match="item 1: input 'x' is missing"):
        doubling.predict([{"x": full(0)}, {}])


def test_bound_buffers_are_read_as_they_are_then(doubling):
    x, y = full(1), full(0)
    session = doubling.session()
    session.bind({"x": x}, {"y": y})
    assert session.predict()["y"] is y
    x[...] = 4
    assert asyncio.run(session.predict_async())["y"] is y
    assert_array_equal(y, 8)
    with pytest.raises(pippin.InputError, match="in place"):
        session.bind({"x": x.tolist()})


def test_unbound_results_are_new_each_time(doubling):
    x = full(1)
    session = doubling.session()
    session.bind({"x": x})
    first = session.predict()["y"]
    x[...] = 4
    assert_array_equal(session.predict()["y"], 8)
    assert_array_equal(first, 2)


def test_cancelling_a_task_stops_its_prediction(slow):
    model, inputs = slow
    shares = []

    async def cancel_once_begun():
        task = asyncio.create_task(model.predict_async(inputs, progress=shares.append))
        while not shares:
            await asyncio.sleep(0.001)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_once_begun())
    assert shares[-1] < 0.9


def test_progress_rises_and_can_cancel(slow):
    model, inputs = slow
    shares = []
    with pytest.raises(pippin.Cancelled):
        model.predict(inputs, progress=lambda share: shares.append(share) or share < 0.01)
    assert shares == sorted(shares)
    with pytest.raises(ZeroDivisionError):
        model.predict(inputs, progress=lambda share: 1 / 0)


def test_ctrl_c_interrupts_and_other_threads_run_meanwhile(slow, request):
    # A shell starts its background jobs with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    model, inputs = slow
    y = np.zeros((1024, 1024), np.float32)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.predict(inputs, outputs={"y": y})
    assert not y.any()


@pytest.mark.parametrize("kind", ["mlprogram", "neuralnetwork"])
def test_a_pickle_holds_the_whole_model(save_model, kind):
    weights = np.random.default_rng(0).normal(size=(30, 20))
    path = save_model(small_models.affine_program(weights), convert_to=kind)
    model = pippin.load(path, threads=1)
    pickled = pickle.dumps(model)
    path.rename(path.with_suffix(".gone"))
    twice = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert_allclose(twice.predict({"x": np.ones((1, 20))})["y"][0], weights.sum(1), atol=1e-5)
    assert twice.check().ok
    with pytest.raises(pippin.Error, match="has changed or gone"):
        pickle.dumps(model)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_amid_predictions_can_predict(load_model):
    model = load_model(small_models.scaling((512, 512)), compute_units="cpu", memory_budget="min")
    stop = threading.Event()

    def predict():
        assert_array_equal(model.predict({"x": full(3)})["y"], 6)

    def keep_predicting():
        x = full(1)
        while not stop.is_set():
            model.predict({"x": x})

    thread = threading.Thread(target=keep_predicting)
    thread.start()
    try:
        for _ in range(10):
            child = multiprocessing.get_context("fork").Process(target=predict, daemon=True)
            child.start()
            child.join(60)
            assert child.exitcode == 0
    finally:
        stop.set()
        thread.join()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_gpu_model_refuses_after_a_fork(load_model):
    gpu = os.environ.get("PIPPIN_GPU", "opencl:0")
    models = [load_model(small_models.scaling((512, 512)), compute_units="gpu", gpu=gpu)]
    models[0].predict({"x": full(1)})

    def predict_and_drop():
        with pytest.raises(pippin.DeviceError, match="after fork"):
            models[0].predict({"x": full(1)})
        models.clear()

    child = multiprocessing.get_context("fork").Process(target=predict_and_drop, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert_array_equal(models[0].predict({"x": full(3)})["y"], 6)


def test_memory_stays_flat(load_model):
    model = load_model(small_models.picture_scaling("RGB", 224, 224))

    def resident_after(calls):
        for call in range(calls):
            model.predict({"x": Image.new("RGB", (224, 224), call)})
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    warm = resident_after(100)
    assert resident_after(10_000) - warm < 2e6
