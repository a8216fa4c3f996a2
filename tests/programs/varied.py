"""Programs of various kinds, each with the changes that tests/bench/accuracy.py can make to it."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from torch.nn import functional

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "src" / "workloads" / "torch"))
import common

BRANCHES = 8


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device=common.use_gpu(), dtype=dtype)


def attention(length):
    query, key, value = (random(4, 16, length, 64) for _ in range(3))
    return lambda: functional.scaled_dot_product_attention(query, key, value, is_causal=True)


def mlp(rows, width=1536):
    x, up, down = random(rows, width), random(width, 4 * width), random(4 * width, width)
    return lambda: functional.gelu(x @ up) @ down


def scan(rows, length=4096):
    x = random(rows, length, dtype=torch.float32)
    return lambda: x.cumsum(1).cummax(1).values


def convolution(batch):
    x, weight = random(batch, 128, 56, 56), random(128, 128, 3, 3)
    return lambda: functional.max_pool2d(functional.conv2d(x, weight, padding=1).relu(), 2)


def exchange(index):
    """Uploads, computes and downloads. The two copies differ in size, in turns."""
    sizes = (6 << 20, 2 << 20)[:: 1 if index % 2 else -1]
    source, target = (torch.ones(size, dtype=torch.float16).pin_memory() for size in sizes)
    inbox, outbox = (random(size, dtype=torch.float16) for size in sizes)

    def branch():
        outbox.fill_(inbox.copy_(source, non_blocking=True).amax())
        target.copy_(outbox, non_blocking=True)

    return branch


def gate(index):
    """Small kernels, which take less time than their launches."""
    x, weight, bias = random(16, 64 + 8 * index), random(64 + 8 * index, 96), random(96)

    def branch():
        y = torch.addmm(bias, x, weight)
        return (y.sigmoid() * y.tanh() + bias).clamp(-1, 1).mean(1)

    return branch


def unlike(index):
    sizes = {attention: (2048, 3072), mlp: (4096, 6144), scan: (4096, 6144), convolution: (48, 64)}
    make = list(sizes)[index % len(sizes)]
    return make(sizes[make][index // len(sizes)])


def narrow(index):
    return scan(8 + 4 * index, 1 << 15)


def tower(index):
    """One feature of a recommender: a lookup, and two layers."""
    width = 128 + 64 * (index % 4)
    table, weight = random(200_000, width), random(width, 1024)
    ids = torch.randint(len(table), (8192, 8 + 4 * index), device=table.device)

    def branch():
        pooled = functional.layer_norm(functional.embedding_bag(ids, table), [width])
        return functional.silu(pooled @ weight) @ weight.T

    return branch


def head(index):
    """Ranks the candidates of a few queries."""
    queries, candidates = random(6 + index, 256), random(256, 24_000)
    return lambda: (queries @ candidates).float().log_softmax(1).topk(50).values.sum(1)


def branches_step(make_branch, options):
    def in_range(work):
        def branch():
            with common.phase("branch"):
                work()

        return branch

    branches = [in_range(make_branch(index)) for index in range(BRANCHES)]
    streams = [torch.cuda.Stream() for _ in range(options.streams)]
    count = random(1)

    def step():
        common.fork_join(streams, branches)
        count.add_(1)

    return step


def upload_step(options):
    """A batch of 128 images, which is 77 MB."""
    images, weight = torch.rand(128, 3, 224, 224), random(64, 3, 7, 7)
    images, head = images.pin_memory() if options.pin else images, mlp(8192)

    def step():
        batch = images.to(weight.device, non_blocking=options.non_blocking).bfloat16()
        functional.conv2d(batch, weight, stride=2).relu().mean()
        head()

    return step


def recurrent_step():
    """Twelve cells of an LSTM, for which Python sets the pace."""
    x, state, weight = random(8, 128), random(8, 128), random(256, 512) / 16

    def step():
        hidden = cell = state
        for _ in range(12):
            keep, add, show, new = (torch.cat([x, hidden], 1) @ weight).chunk(4, 1)
            cell = keep.sigmoid() * cell + add.sigmoid() * new.tanh()
            hidden = show.sigmoid() * cell.tanh()

    return step


def threads_step(make_step, options):
    """Each thread makes --turn steps, on a stream of its own."""
    if not options.threads:
        return make_step()
    workers = [(torch.cuda.Stream(), make_step()) for _ in range(options.threads)]
    pool = ThreadPoolExecutor(options.threads)
    torch.cuda.synchronize()

    def work(worker):
        stream, step = worker
        with torch.cuda.stream(stream):
            for _ in range(options.turn):
                step()
        stream.synchronize()

    return lambda: list(pool.map(work, workers))


KINDS = {
    "wide": partial(branches_step, unlike),
    "narrow": partial(branches_step, narrow),
    "duplex": partial(branches_step, exchange),
    "small": partial(branches_step, gate),
    "towers": partial(branches_step, tower),
    "heads": partial(branches_step, head),
    "upload": upload_step,
    "recurrent": partial(threads_step, recurrent_step),
}


def run(kinds, options):
    common.use_gpu()
    torch.manual_seed(options.seed)
    step = kinds[options.kind](options)
    timing = common.measure(common.graphed(step) if options.graph else step, options)
    return common.summarise([timing], options.steps)


def main(argv=None, kinds=KINDS):
    parser = common.new_parser(__doc__, steps=20, warmup=10)
    add = parser.add_argument
    add("kind", choices=kinds)
    add("--streams", type=common.integer(0, BRANCHES), default=0, help="for the branches")
    add("--graph", action="store_true", help="launch each step as one CUDA graph")
    add("--pin", action="store_true", help="upload from pinned memory")
    add("--non-blocking", action="store_true", help="do not wait for the upload")
    add("--threads", type=common.integer(0), default=0, help="that each run the model")
    add("--turn", type=common.integer(1), default=1, help="their steps in one that is timed")
    return common.run_and_print(partial(run, kinds), common.describe, parser.parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
