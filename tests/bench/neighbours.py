"""How much PyTorch processes slow each other's host code on this machine. Needs no GPU.

Each process repeats the operators of a decoding step on tiny tensors on the CPU, so that nearly
all its time goes to Python and to PyTorch's dispatch.
"""

import multiprocessing
import statistics
import time

import torch
from torch.nn import functional

WARM_UP_S, TIMED_S = 0.15, 0.25
ROUNDS = 3
COUNTS = (1, 2, 4)


def step(x, weight, keys, slot):
    query = functional.linear(functional.rms_norm(x, (8,), weight[0]), weight).view(-1, 1, 8)
    keys.index_copy_(1, slot, query)
    scores = (torch.bmm(query, keys.mT) * 0.3).softmax(-1)
    y = x + torch.bmm(scores, keys).view_as(x)
    return torch.argmax(functional.silu(y) * y, 1)


def count_steps(start_s):
    tensors = torch.ones(2, 8), torch.ones(8, 8), torch.ones(2, 4, 8), torch.tensor([0])
    steps = 0
    while (now_s := time.monotonic()) < start_s + TIMED_S:
        step(*tensors)
        steps += now_s >= start_s
    return steps


def steps_each(processes):
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        return statistics.mean(pool.map(count_steps, [time.monotonic() + WARM_UP_S] * processes, 1))


def main():
    torch.set_num_threads(1)
    rounds = [{count: steps_each(count) for count in COUNTS} for _ in range(ROUNDS)]
    for count in COUNTS[1:]:
        slowdowns = ", ".join(f"{each[1] / each[count]:.2f}" for each in rounds)
        print(f"each of {count} processes takes {slowdowns} times as long as one alone")


if __name__ == "__main__":
    main()
