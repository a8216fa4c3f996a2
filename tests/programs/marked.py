"""Tests for the pytest plugin to check. Each passes when nothing delays it, unless it says so."""

import os
import time

import pytest
from driver_api import Gpu

runs = []


@pytest.fixture
def gpu():
    gpu = Gpu()
    gpu.fill(0)
    gpu.wait()
    return gpu


def fill_and_copy(gpu, ordered):
    gpu.fill(7)
    time.sleep(0.0005)
    if ordered:
        gpu.order()
    gpu.copy()
    return gpu.result()


@pytest.mark.weir(runs=3, baselines=2)
@pytest.mark.parametrize("ordered", [False, True], ids=["racy", "correct [a::b]"])
def test_copy(gpu, ordered):
    assert fill_and_copy(gpu, ordered) == 7


def test_unmarked(gpu):
    fill_and_copy(gpu, ordered=False)


@pytest.mark.weir
class TestOutcomes:
    def test_racy_and_failing(self, gpu):
        assert fill_and_copy(gpu, ordered=False) == 8

    def test_early_read(self, gpu):
        host = gpu.download()
        runs.append(host[0])
        gpu.wait()

    def test_failing(self, gpu):
        assert fill_and_copy(gpu, ordered=True) == 8

    def test_without_gpu_work(self):
        assert os.getpid()

    def test_skipping_itself(self):
        pytest.skip("by itself")

    @pytest.mark.xfail(strict=True)
    def test_known_race(self, gpu):
        fill_and_copy(gpu, ordered=False)


@pytest.mark.weir(runs=1, baselines=2)
def test_only_once_in_a_process(gpu):
    runs.append(fill_and_copy(gpu, ordered=True))
    assert runs == [7]
