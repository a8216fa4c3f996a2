"""deep.py LAYERS STEPS: steps of a hundred memsets, each made below LAYERS nested modules.

As in PyTorch, a module has three frames: two in the framework's file, and one in its own.
"""

import sys

from driver_api import Gpu

FOLDER = "/opt/venv/lib/python3/site-packages"
FRAMEWORK = """
def call(forward):
    return lambda: call_inner(forward)
def call_inner(forward):
    return forward()
"""
MODULE = "forward = lambda: inner()"


def load(source, file, **scope):
    exec(compile(source, f"{FOLDER}/{file}", "exec"), scope)
    return scope


def main(layers, steps):
    gpu = Gpu()
    call = load(FRAMEWORK, "framework/modules/module.py")["call"]
    model = call(lambda: gpu.fill(0, 4))
    for layer in range(layers - 1):
        model = call(load(MODULE, f"models/layer_{layer}.py", inner=model)["forward"])
    for _ in range(steps):
        for _ in range(100):
            model()
        gpu.wait()


main(*map(int, sys.argv[1:]))
