"""Workloads that take turns on the GPU, a round at a time, and so meet the same noise."""

import subprocess
from contextlib import suppress

import cases
from harness import ROOT

PACED = ROOT / "tests" / "bench" / "paced.py"


class Worker:
    """Runs a command that ends in PACED and its arguments. Call step_ns() before any round."""

    def __init__(self, *command):
        self.process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def step_ns(self):
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"{self.process.args} ended with status {self.process.wait()}")
        return int(line)

    def round(self, profiler=""):
        """profiler may name one of paced.py's ways to run torch.profiler during the round."""
        print(profiler, file=self.process.stdin, flush=True)
        return self.step_ns()


def dismiss(workers):
    for worker in workers:
        with suppress(BrokenPipeError):  # it has failed already
            worker.process.stdin.close()
    for worker in workers:
        worker.process.wait()


def take(commands, rounds):
    """Each command's times a step. One that fails has none."""
    workers = {key: Worker(*command) for key, command in commands.items()}
    try:
        ready = {key: each for key, each in workers.items() if cases.attempt(each.step_ns) == 0}
        times = [{key: each.round() for key, each in ready.items()} for _ in range(rounds)]
    finally:
        dismiss(workers.values())
    return {key: [each[key] for each in times] for key in ready}
