"""PyTorch programs with one stream race each, their repaired twins, and two that only look racy.

Undisturbed they give the right answer, as the side that should come second has other work to do
first. Step N must produce the number N everywhere; the status is 1 if one does not.
"""

import argparse
import sys
import time
from functools import cached_property

import torch

SIZE = 256
OTHER_WORK_CYCLES = 400_000
STEPS = 8


def other_work():
    torch.cuda._sleep(OTHER_WORK_CYCLES)


def matrix(value, device="cuda"):
    return torch.full((SIZE, SIZE), value, dtype=torch.bfloat16, device=device)


class Programs:
    """Each public method is a program's step."""

    def __init__(self, repaired):
        self.repaired = repaired
        self.main, self.side = torch.cuda.current_stream(), torch.cuda.Stream()
        self.x, self.y, self.host = matrix(0), matrix(0), matrix(0, "cpu").pin_memory()
        self.identity = matrix(0).fill_diagonal_(1)

    def _consume(self, work):
        """Runs work on the side stream, which only the repaired program orders after the main."""
        if self.repaired:
            self.side.wait_stream(self.main)
        with torch.cuda.stream(self.side):
            other_work()
            return work()

    def default_stream(self, number):
        self.x = matrix(number)
        return self._consume(self.x.abs)

    def views(self, number):
        self.x[:160].fill_(number)
        return self._consume(self.x[128:].abs)[:32]

    def freed_block(self, number):
        block = matrix(number)
        self.side.wait_stream(self.main)
        with torch.cuda.stream(self.side):
            result = block.abs()
        if self.repaired:
            block.record_stream(self.side)
        del block
        other_work()
        matrix(0)
        return result

    def pinned_rewrite(self, number):
        self.x.copy_(self.host.fill_(number), non_blocking=True)
        time.sleep(0.001)
        if self.repaired:
            self.main.synchronize()
        self.host.zero_()
        return self.x

    def pinned_refill(self, number):
        """The buffer is filled for the next step with the bytes that it has."""
        torch.set_num_threads(2)
        self.x.copy_(self.host.fill_(1), non_blocking=True)
        if self.repaired:
            self.main.synchronize()
        self.host.fill_(1)
        return self.x * number

    def early_read(self, number):
        loss = self.x.fill_(number).max().to("cpu", non_blocking=True)
        time.sleep(0.001)
        if self.repaired:
            self.main.synchronize()
        return matrix(loss.item())

    def triton(self, number):
        import triton_kernels

        triton_kernels.fill(self.x, number)
        return self._consume(self.x.abs)

    def early_event(self, number):
        event = self.main.record_event()
        self.x.fill_(number)
        if self.repaired:
            event.record()
        with torch.cuda.stream(self.side):
            event.wait()
            other_work()
            return self.x.abs()

    def gemm_reads(self, number):
        self.x.fill_(number)
        return self._consume(lambda: self.x @ self.identity)

    def gemm_writes(self, number):
        torch.mm(self.y.fill_(number), self.identity, out=self.x)
        return self._consume(self.x.abs)

    @cached_property
    def _reading_graph(self):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            torch.abs(self.x, out=self.y)
        return graph

    def graph(self, number):
        launch = self._reading_graph.replay
        self.x.fill_(number)
        self._consume(launch)
        return self.y

    def backward(self, number):
        weight = matrix(0).requires_grad_()
        (weight * number).sum().backward()
        return self._consume(weight.grad.abs)

    def neighbours(self, number):
        values = self.x.view(-1)
        values[:1001].fill_(number)
        with torch.cuda.stream(self.side):
            values[1001:].fill_(number)
        return self.x

    def atomics(self, number):
        totals, halves = torch.zeros(SIZE, device="cuda"), torch.full([SIZE], 0.5, device="cuda")
        places = torch.arange(SIZE, device="cuda")
        self.side.wait_stream(self.main)
        for stream in (self.main, self.side):
            with torch.cuda.stream(stream):
                totals.index_add_(0, places, halves, alpha=number)
        self.main.wait_stream(self.side)
        return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=[name for name in vars(Programs) if name[0] != "_"])
    parser.add_argument("--repaired", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    step = getattr(Programs(options.repaired), options.program)
    torch.cuda.synchronize()
    wrong = 0
    for number in range(1, STEPS + 1):
        with torch.cuda.nvtx.range("step"):
            result = step(number)
            torch.cuda.synchronize()
            wrong += bool((result.cpu() != number).any())
    print(f"WRONG in {wrong} of {STEPS} steps" if wrong else "correct")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
