"""paced.py PROGRAM ARGUMENT...: runs a PyTorch workload one round for each line of input.

Before each round it prints the previous one's time a step, in nanoseconds, so that several
processes can take turns on a GPU and meet the same noise. As in weir's answers, that is the mean
interval between the ends of steps, which leaves out the start on an idle GPU.

After the line `profiler` or `with_stack`, the round runs under torch.profiler.
"""

import importlib
import os
import sys
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "src" / "workloads" / "torch"), str(ROOT / "tests" / "programs")]
common = importlib.import_module("common")
measure = common.measure


def profiler_start(with_stack):
    kinds = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    profiler = torch.profiler.profile(activities=kinds, with_stack=with_stack)
    profiler.start()
    return profiler


def measure_in_turns(step, options, *_):
    timings, profilers = [], []
    common.Timing = lambda make=common.Timing: timings.append(make()) or timings[0]

    def await_turn():
        if profilers:
            profilers.pop().stop()
        intervals_ns = timings[0].steps_ns[1 - options.steps :]
        print(sum(intervals_ns) // (options.steps - 1), flush=True)
        if not (line := sys.stdin.readline()):
            os._exit(0)
        if line.strip():
            profilers.append(profiler_start(with_stack=line.strip() == "with_stack"))
        # A core that has slept runs slowly at first.
        awake_ns = time.monotonic_ns() + 20_000_000
        while time.monotonic_ns() < awake_ns:
            pass

    options.rounds = sys.maxsize
    return measure(step, options, await_turn)


common.measure = measure_in_turns
sys.exit(importlib.import_module(sys.argv[1]).main(sys.argv[2:]))
