"""Runs programs under the recorder, with a fake CUPTI or on a GPU."""

import os
import subprocess
import time

import pytest
from fake_gpu import fake
from harness import WEIR, await_true, run
from scenes import SCENES

FAKE = fake()

needs_scenes = pytest.mark.skipif(not SCENES.exists(), reason="needs a CUDA toolkit")


class Recorder:
    def __init__(self, folder, variables):
        self.trace = folder / "run.sqlite"
        self.scratch = folder / "tmp"
        self.scratch.mkdir()
        self.env = {**variables, "TMPDIR": str(self.scratch)}

    def command(self, options, program):
        return [WEIR, "record", "-o", self.trace, *options.split(), "--", *map(str, program)]

    def record(self, *program, options="--keep-overhead", env=None, **more):
        return run(*self.command(options, program), env={**self.env, **(env or {})}, **more)

    def scene(self, *words, **more):
        return self.record(SCENES, *words, **more)

    def launch(self, *program, options="--keep-overhead"):
        return subprocess.Popen(
            self.command(options, program),
            env={**os.environ, **self.env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def await_spool(self, chunks):
        size = chunks << 16
        await_true(lambda: any(p.stat().st_size >= size for p in self.scratch.glob("*/*.spool")))
        time.sleep(0.4)
