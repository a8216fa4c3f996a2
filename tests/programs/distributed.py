"""distributed.py JOB [STEPS] [cpu]: a training job whose ranks all share GPU 0.

It forks its own ranks. NCCL takes them for different hosts, and joins them over the loopback
interface; with `cpu`, gloo does. A collective that the job makes itself is inside a range
"truth GROUP NUMBER", which is the same on the ranks that take part. Rank 0 prints its median step,
and each rank its last loss.
"""

import multiprocessing
import multiprocessing.connection
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

ON_GPU = "cpu" not in sys.argv[2:]
DEVICE = torch.device("cuda:0" if ON_GPU else "cpu")
WIDTH, BATCH = (512, 2048) if ON_GPU else (32, 16)
LAYERS, MICROBATCHES = 4, 2
counts = Counter()


def marked(name):
    return torch.cuda.nvtx.range(name) if ON_GPU else nullcontext()


def truth(group):
    counts[group] += 1
    return marked(f"truth {group} {counts[group]}")


def layers(count=LAYERS):
    blocks = (nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU()) for _ in range(count))
    return nn.Sequential(*blocks).to(DEVICE)


def batch(rank):
    generator = torch.Generator().manual_seed(rank)
    return torch.randn(BATCH, WIDTH, generator=generator).to(DEVICE)


def trained(model, rank, reduce=lambda: None):
    optimizer, inputs = torch.optim.AdamW(model.parameters(), foreach=True), batch(rank)

    def step():
        optimizer.zero_grad()
        with marked("forward"):
            loss = model(inputs).square().mean()
        loss.backward()
        reduce()
        optimizer.step()
        return loss

    return step


def ddp(rank):
    return trained(nn.parallel.DistributedDataParallel(layers(), bucket_cap_mb=1), rank)


def fsdp(rank):
    model, mesh = layers(), init_device_mesh(DEVICE.type, (dist.get_world_size(),))
    for part in *model, model:
        fully_shard(part, mesh=mesh)
    return trained(model, rank)


def manual(rank, waits=True):
    """Data parallelism by hand, with one flat gradient."""
    model = layers()
    sizes = [parameter.numel() for parameter in model.parameters()]
    flat = torch.zeros(sum(sizes), device=DEVICE)

    def reduce():
        torch.cat([parameter.grad.flatten() for parameter in model.parameters()], out=flat)
        with truth("world"):
            work = dist.all_reduce(flat, async_op=True)
        if waits:
            work.wait()
        for parameter, part in zip(model.parameters(), flat.split(sizes), strict=True):
            torch.div(part.view_as(parameter), dist.get_world_size(), out=parameter.grad)

    return trained(model, rank, reduce)


def unawaited(rank):
    return manual(rank, waits=False)


def exposed(rank):
    """A blocking all-reduce, though the layers that follow do not need its result."""
    model, inputs, total = layers(16), batch(rank), torch.zeros(BATCH, WIDTH, device=DEVICE)

    @torch.no_grad()
    def step():
        total.copy_(inputs)
        with truth("world"):
            dist.all_reduce(total)
        return (model(inputs) + total).mean()

    return step


def grid(rank):
    """2x2: a row sums its ranks' shares of each layer, and a column their gradients."""
    rows = [dist.new_group([first, first + 1]) for first in (0, 2)]
    columns = [dist.new_group([first, first + 2]) for first in (0, 1)]
    torch.manual_seed(rank % 2)
    model = layers()

    def row_sum(_module, _inputs, output):
        total = output.detach().clone()
        with truth(f"row{rank // 2}"):
            dist.all_reduce(total, group=rows[rank // 2])
        return total + (output - output.detach())

    def reduce():
        for layer in model:
            with truth(f"column{rank % 2}"):
                dist.all_reduce(layer[0].weight.grad, group=columns[rank % 2])

    for layer in model:
        layer.register_forward_hook(row_sum)
    return trained(model, rank // 2, reduce)


def pipeline(rank):
    model, inputs, last = layers(1), batch(0), dist.get_world_size() - 1
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)

    def send(tensor, target):
        with truth(f"{rank}to{target}"):
            dist.send(tensor.detach(), target)

    def receive(source):
        tensor = torch.empty_like(inputs)
        with truth(f"{source}to{rank}"):
            dist.recv(tensor, source)
        return tensor

    def step():
        optimizer.zero_grad()
        passes = []
        for _ in range(MICROBATCHES):
            given = receive(rank - 1).requires_grad_() if rank else inputs
            passes.append((given, model(given)))
            if rank < last:
                send(passes[-1][1], rank + 1)
        for given, output in passes:
            output.backward(receive(rank + 1) if rank < last else output.detach() / output.numel())
            if rank:
                send(given.grad, rank - 1)
        optimizer.step()
        return output.square().mean()

    return step


def experts(rank):
    """Each rank is one expert, and the tokens go there and back."""
    model, inputs = layers(1), batch(rank)

    def exchange(tensor):
        received = torch.empty_like(tensor)
        with truth("world"):
            dist.all_to_all_single(received, tensor)
        return received

    return torch.no_grad()(lambda: exchange(model(exchange(inputs))).mean())


JOBS = {ddp: 2, fsdp: 2, manual: 2, unawaited: 2, exposed: 2, grid: 4, pipeline: 4, experts: 4}


def rank_run(job, rank, steps, store):
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK="0",
        NCCL_HOSTID=f"rank{rank}",
        NCCL_SOCKET_IFNAME="lo",
        GLOO_SOCKET_IFNAME="lo",
        NCCL_IB_DISABLE="1",
        NCCL_RAS_ENABLE="0",
    )
    torch.set_num_threads(1)
    if ON_GPU:
        torch.cuda.set_device(DEVICE)
    dist.init_process_group(
        "nccl" if ON_GPU else "gloo", f"file://{store}", rank=rank, world_size=JOBS[job]
    )
    torch.manual_seed(0)
    step, seconds = job(rank), []
    for _ in range(steps):
        start = time.perf_counter()
        with marked("step"):
            loss = step().item()
        seconds.append(time.perf_counter() - start)
    if not rank:
        print(f"step: {1e3 * statistics.median(seconds[steps // 3 :]):.3f} ms", flush=True)
    print(f"rank {rank}: loss {loss:.6g}", flush=True)
    dist.destroy_process_group()


def main():
    job = {each.__name__: each for each in JOBS}[sys.argv[1]]
    steps = int(sys.argv[2]) if len(sys.argv) > 2 else 12
    with tempfile.TemporaryDirectory() as folder:
        fork = multiprocessing.get_context("fork").Process
        ranks = [
            fork(target=rank_run, args=(job, rank, steps, f"{folder}/store"), daemon=True)
            for rank in range(JOBS[job])
        ]
        for process in ranks:
            process.start()
        # When one fails, the others would wait for it. They are ended as this process exits.
        while running := [process.sentinel for process in ranks if process.exitcode is None]:
            multiprocessing.connection.wait(running)
            if any(process.exitcode for process in ranks):
                break
    return any(process.exitcode != 0 for process in ranks)


if __name__ == "__main__":
    sys.exit(main())
