"""Predictions for threads that sleep until a host function has run, against the changed program."""

import fake_gpu
import pytest
from harness import weir_json
from scenes import TOY

pytestmark = fake_gpu.needed

WOKEN = TOY.with_name("woken")
KERNEL_MS = 60
# Both runs are on the clock of a machine that may be busy.
SCATTER = 0.1


def simulate(fake, kernel_ms, work_ms, how):
    fake.record(WOKEN, kernel_ms, work_ms, how, env={"FAKE_CUDA_CALLBACKS": "prompt"})
    return weir_json("simulate", fake.trace, "--scale", "kernel:*=2")


def double(fake, work_ms, how):
    """The prediction for kernels twice as long, and the speed-up that they really bring."""
    before = simulate(fake, KERNEL_MS, work_ms, how)
    after = simulate(fake, 2 * KERNEL_MS, work_ms, how)
    return before, before["recorded"]["step_ns"] / after["recorded"]["step_ns"]


@pytest.mark.parametrize("work_ms, how", [(2, "direct"), (70, "relayed"), (130, "never")])
def test_the_prediction_follows_the_program(fake, work_ms, how):
    predicted, real = double(fake, work_ms, how)
    assert predicted["step_speedup"] == pytest.approx(real, rel=SCATTER)


def test_the_bounds_cover_a_wait_that_looks_like_work(fake):
    predicted, real = double(fake, 70, "direct")
    assert real < 0.8
    assert predicted["step_speedup_low"] < real * (1 + SCATTER)
    assert predicted["step_speedup_high"] > 0.99
