"""Small correct programs, one for each way in which frameworks use CUDA.

Each is a generator that sets itself up and then yields before every step. It imports its own
framework, as some have to be configured before that.
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

STEPS = 12
PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def pytorch():
    import torch

    torch.manual_seed(1)
    torch.set_default_device("cuda")
    return torch


def mlp(torch):
    nn = torch.nn
    return nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.LayerNorm(1024), nn.Linear(1024, 256))


def descend(torch, model, loss):
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.sub_(parameter.grad, alpha=0.01)
    model.zero_grad()


def training(torch, model, *shape):
    while True:
        yield
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(torch.randn(shape)).float().square().mean()
        descend(torch, model, loss)


@program
def cublas():
    torch = pytorch()
    yield from training(torch, mlp(torch), 128, 256)


@program
def cudnn():
    torch = pytorch()
    nn = torch.nn
    model = nn.Sequential(nn.Conv2d(8, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3))
    yield from training(torch, model, 8, 8, 32, 32)


@program
def attention():
    torch = pytorch()
    from torch.nn.attention import SDPBackend, sdpa_kernel

    kinds = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION
    while True:
        yield
        for kind in kinds:
            qkv = torch.randn(3, 2, 4, 256, 64, dtype=torch.half, requires_grad=True)
            with sdpa_kernel(kind):
                mixed = torch.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True)
            mixed.square().sum().backward()


def llama_training(*shape):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch = pytorch()
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=1000, num_hidden_layers=2, **sizes)).bfloat16()
    while True:
        yield
        tokens = torch.randint(1000, shape)
        descend(torch, model, model(tokens, labels=tokens).loss)


@program
def transformers():
    yield from llama_training(4, 64)


@program
def long_context():
    """From three blocks of keys on, attention's backward pass is nondeterministic."""
    yield from llama_training(2, 1024)


@program
def compiled():
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    torch = pytorch()
    model, x = torch.compile(mlp(torch).requires_grad_(False)), torch.randn(128, 256)
    while True:
        yield
        x = model(x)


@program
def triton():
    import triton_kernels

    torch = pytorch()
    while True:
        yield
        triton_kernels.softmax(torch.rand(64, 512) / 100)


@program
def graph():
    torch = pytorch()
    model, side = mlp(torch).requires_grad_(False), torch.cuda.Stream()
    x, kept, capturing = torch.randn(128, 256), torch.zeros(128, 256), torch.cuda.Stream()

    def forked():
        side.wait_stream(capturing)
        with torch.cuda.stream(side):
            kept.copy_(x)
        y = model(x)
        capturing.wait_stream(side)
        torch.lerp(kept, y, 0.5, out=x)

    torch.cuda.synchronize()
    with torch.cuda.stream(capturing):
        forked()
    steps = torch.cuda.CUDAGraph()
    with torch.cuda.graph(steps, stream=capturing):
        forked()
    while True:
        yield
        x.add_(torch.randn_like(x))
        steps.replay()


@program
def allocations():
    torch = pytorch()
    total = torch.zeros(256)
    for number in count(1):
        yield
        total += torch.randn(4096 * number, 256).mean(0)
        torch.cuda.empty_cache()


@program
def expandable_segments():
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    for _ in zip(cublas(), allocations(), strict=True):
        yield
        assert all(each["is_expandable"] for each in sys.modules["torch"].cuda.memory_snapshot())


@program
def malloc_async():
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "backend:cudaMallocAsync"
    assert pytorch().cuda.get_allocator_backend() == "cudaMallocAsync"
    yield from cublas()


@program
def pinned():
    torch = pytorch()
    model = mlp(torch).requires_grad_(False)
    source, target = (torch.zeros(128, 256, device="cpu", pin_memory=True) for _ in range(2))
    while True:
        yield
        pageable = torch.randn(256, device="cpu").cuda()
        x = source.normal_().add_(target).cuda(non_blocking=True)
        target.copy_(model(x + pageable), non_blocking=True)
        torch.cuda.current_stream().synchronize()


@program
def threads():
    torch = pytorch()
    main, streams = torch.cuda.current_stream(), [torch.cuda.Stream() for _ in range(2)]
    model, x, ys = mlp(torch).requires_grad_(False), torch.randn(128, 256), torch.zeros(2, 128, 256)

    def work(index):
        streams[index].wait_stream(main)
        with torch.cuda.stream(streams[index]):
            ys[index].copy_(model(x + index))

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        while True:
            yield
            for job in first.submit(work, 0), second.submit(work, 1):
                job.result()
            for stream in streams:
                main.wait_stream(stream)
            x.normal_().add_(ys.mean(0))


@program
def cupy():
    import cupy

    x = cupy.linspace(0, 1, 256 * 256, dtype=cupy.float32).reshape(256, 256)
    for number in count(1):
        yield
        x = cupy.sin(x @ x.T + number) + x.mean(axis=0)


GLOBALS = """
__constant__ float scale;
__device__ float totals[256];
extern "C" __global__ void accumulate(float *x)
{
    totals[threadIdx.x] += scale * x[threadIdx.x];
    x[threadIdx.x] = sinf(totals[threadIdx.x]);
}"""


@program
def module_globals():
    import cupy

    module = cupy.RawModule(code=GLOBALS)
    scale = cupy.ndarray(1, cupy.float32, module.get_global("scale"))
    accumulate, x = module.get_function("accumulate"), cupy.arange(256, dtype=cupy.float32)
    scale.fill(0.75)
    while True:
        yield
        accumulate((1,), (256,), (x,))


@program
def jax():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
    import jax
    import numpy

    def loss(weight, x):
        return jax.nn.logsumexp(jax.nn.gelu(x @ weight) @ weight.T, axis=1).mean()

    update = jax.jit(lambda weight, x: weight - 0.01 * jax.grad(loss)(weight, x))
    weight, x = jax.device_put(list(numpy.random.default_rng(1).random((2, 256, 256), "f4") / 16))
    while True:
        yield
        weight = update(weight, x).block_until_ready()


def cuda_tools():
    """What opens a range, what closes it and what waits for the GPU. JAX borrows CuPy's."""
    if torch := sys.modules.get("torch"):
        return torch.cuda.nvtx.range_push, torch.cuda.nvtx.range_pop, torch.cuda.synchronize
    from cupy.cuda import nvtx, runtime

    return nvtx.RangePush, nvtx.RangePop, runtime.deviceSynchronize


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    steps = PROGRAMS[parser.parse_args().program]()
    next(steps)
    push, pop, synchronize = cuda_tools()
    for _ in range(STEPS):
        push("step")
        next(steps)
        pop()
    synchronize()


if __name__ == "__main__":
    main()
