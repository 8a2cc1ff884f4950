import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.svm import SVR
from support import numeric, total

import ferroshap

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
ROWS = numeric(1, rows=30_000)[0]


@pytest.fixture(scope="module")
def explainer(boosted):
    return ferroshap.Explainer(boosted[0], boosted[1][:50], n_jobs=2)


@pytest.mark.filterwarnings("ignore:.*fork")
@linux_only
def test_a_forked_child_uses_its_parents_explainer(explainer):
    expected = explainer(ROWS).values
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(explainer(ROWS).values, expected)
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_spawned_workers_and_joblib(explainer):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_array_equal(pool.apply(explainer, [ROWS]).values, explainer(ROWS).values)
    assert_array_equal(joblib.Parallel(2)([joblib.delayed(explainer)(ROWS)])[0].values, explainer(ROWS).values)


def test_a_pickled_black_box_gives_the_same_values():
    X, y = numeric(columns=14)
    explainer = ferroshap.Explainer(SVR().fit(X[:50], y[:50]), X[:20], background_weights=np.arange(20) / 7, seed=3)
    assert_array_equal(pickle.loads(pickle.dumps(explainer))(X[:2]).values, explainer(X[:2]).values)


def test_several_threads_at_once(explainer):
    sizes = [1, 30_000, 70, 900] * 4
    with ThreadPoolExecutor(4) as pool:
        for size, result in zip(sizes, pool.map(lambda size: explainer(ROWS[:size]), sizes), strict=True):
            assert_array_equal(result.values, explainer(ROWS[:size]).values)


@linux_only
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_minutes_of_work_and_leaves_the_explainer_usable(n_jobs):
    X, y = numeric(rows=5000, columns=12)
    model = RandomForestRegressor(20, max_features=3, random_state=0).fit(X, y)
    explainer = ferroshap.Explainer(model, X[:1000], n_jobs=n_jobs)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        explainer(np.random.default_rng(0).normal(size=(500_000, 12)))
    signal.signal(signal.SIGINT, previous)
    assert_allclose(total(explainer(X[:3])), model.predict(X[:3]))


@linux_only
def test_the_default_thread_count_respects_affinity():
    script = "import os, ferroshap; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    script += "print(ferroshap.core.available_threads())"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"1\n"


@linux_only
def test_a_cap_on_memory_gives_the_size_and_the_way_out():
    script = """
import resource, numpy, ferroshap
from sklearn.tree import DecisionTreeRegressor
X = numpy.eye(100, 3000)
explainer = ferroshap.Explainer(DecisionTreeRegressor(max_depth=2).fit(X, X[:, 0]))
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**31,) * 2)
explainer.interactions(X)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert "LimitError: the result, shaped (100, 3000, 3000, 1), needs 7.2 GB" in ended.stderr
