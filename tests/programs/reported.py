"""Stream races from public bug reports, each cut down to a few PyTorch ops, with repaired twins.

Each program names its report. Undisturbed they are meant to give the right answer, as the side that
should come second has other work to do first. The status is 1 if a step sees a wrong value.
reported.c has those from reports about C++.
"""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import torch
from racy import matrix, other_work

STEPS = 12


def host_work():
    time.sleep(0.001)


class Programs:
    """Each public method is a program's step."""

    def __init__(self, repaired):
        self.repaired = repaired
        self.main = torch.cuda.current_stream()
        self.side, self.third = torch.cuda.Stream(), torch.cuda.Stream()
        self.x, self.y = matrix(0), matrix(0)
        self.hosts = [matrix(0, "cpu").pin_memory() for _ in range(2)]
        self.rows = torch.arange(2, device="cuda").split(1)
        self.wrong_on_gpu, self.wrong_on_host = torch.zeros((), device="cuda"), 0
        self.event = self.kept = self.transfer = self.number = None

    def _expect(self, tensor, number):
        """Waits for nothing. A program checks the GPU's tensors on one stream only."""
        if tensor.is_cuda:
            self.wrong_on_gpu += (tensor != number).any()
        else:
            self.wrong_on_host += bool((tensor != number).any())

    def _run_ahead(self, stream):
        """Ends a step as an overlapping scheduler does: it waits only for the previous one."""
        previous, self.event = self.event, stream.record_event()
        if previous:
            previous.synchronize()
        host_work()

    def offloaded_gradient(self, number):
        """pytorch/pytorch#180665: a buffer is freed on one stream while another downloads it."""
        values = (number, -number)
        for host, value in zip(self.hosts, values, strict=True):
            if self.kept is not None:
                self.side.wait_event(self.event)
                self.kept = None
            with torch.cuda.stream(self.side):
                other_work()
                reduced = matrix(value)
            self.third.wait_stream(self.side)
            with torch.cuda.stream(self.third):
                host.copy_(reduced, non_blocking=True)
            if self.repaired:
                self.kept, self.event = reduced, self.third.record_event()
            del reduced
        self.third.synchronize()
        for host, value in zip(self.hosts, values, strict=True):
            self._expect(host, value)

    def offload_event(self, number):
        """pytorch/pytorch#160481: the host awaits another stream than the download's."""
        with torch.cuda.stream(self.side):
            self.x.fill_(number)
        self.third.wait_stream(self.side)
        with torch.cuda.stream(self.third):
            self.hosts[0].copy_(self.x, non_blocking=True)
        (self.third if self.repaired else self.side).record_event().synchronize()
        host_work()
        self._expect(self.hosts[0], number)
        torch.cuda.synchronize()

    def reused_mask(self, number):
        """vllm-project/vllm#31841: the next step rewrites the source of an upload."""
        host = self.hosts[number % 2 if self.repaired else 0]
        self.x.copy_(host.fill_(number), non_blocking=True)
        self._expect(self.x, number)
        self._run_ahead(self.main)

    def accepted_tokens(self, number):
        """vllm-project/vllm#36013: the next step reads a download that it has not awaited."""
        if self.event:
            self.event.synchronize()
        self._expect(self.hosts[0], number - 1)
        self.hosts[0].copy_(self.x.fill_(number), non_blocking=True)
        if self.repaired:
            self.event = self.main.record_event()
        host_work()

    @cached_property
    def _transfer_thread(self):
        return ThreadPoolExecutor(1)

    def _stage(self, number, consumed):
        host_work()
        with torch.cuda.stream(self.side):
            if consumed:
                consumed.wait()
            self.y.fill_(number)
        self.side.synchronize()

    def expert_transfer(self, number):
        """vllm-project/vllm#32881: a thread refills a buffer whose copy is only queued."""
        (self.transfer or self._transfer_thread.submit(self._stage, number, None)).result()
        self.x.copy_(self.y)
        consumed = self.main.record_event() if self.repaired else None
        if number < STEPS:
            self.transfer = self._transfer_thread.submit(self._stage, number + 1, consumed)
        self._expect(self.x, number)

    @cached_property
    def _experts_graph(self):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            routed_input = self.x.clone() if self.repaired else self.x
            self.side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.side):
                torch.abs(self.x, out=self.y)
            other_work()
            routed_input.zero_()
            torch.cuda.current_stream().wait_stream(self.side)
        return graph

    def shared_expert(self, number):
        """vllm-project/vllm#52033: in a graph, one branch overwrites the input of another."""
        launch = self._experts_graph.replay
        self.x.fill_(number)
        launch()
        self._expect(self.y, number)
        torch.cuda.synchronize()

    def index_mapping(self, number):
        """sgl-project/sglang#26380: the scheduler writes what the previous forward pass reads."""
        if self.repaired:
            self.main.wait_stream(self.side)
        self.x.fill_(number)
        self.side.wait_stream(self.main)
        with torch.cuda.stream(self.side):
            self._expect(self.x, number)
        self._run_ahead(self.side)

    def recycled_row(self, number):
        """sgl-project/sglang#18803: a request gets a row of the pool that is still being read."""
        row = self.rows[number % 2 if self.repaired else 0]
        self.x.index_fill_(0, row, number)
        self.side.wait_stream(self.main)
        with torch.cuda.stream(self.side):
            self._expect(self.x.index_select(0, row), number)
        self._run_ahead(self.side)

    def optimizer_upload(self, number):
        """NVIDIA/Megatron-LM#3140: the event for an upload is recorded on the download stream."""
        self.side.wait_stream(self.main)
        with torch.cuda.stream(self.side):
            self.x.copy_(self.hosts[0].fill_(number), non_blocking=True)
        (self.side if self.repaired else self.third).record_event().wait(self.main)
        other_work()
        self._expect(self.x, number)
        torch.cuda.synchronize()

    @cached_property
    def _hooked_weight(self):
        """With its accumulator, which runs on the stream that it was made on."""
        weight = matrix(0).requires_grad_()

        def reduce(*_):
            self.x.copy_(weight.grad)
            weight.grad = None
            self.third.wait_stream(torch.cuda.current_stream() if self.repaired else self.main)
            with torch.cuda.stream(self.third):
                other_work()
                self._expect(self.x, self.number)

        with torch.cuda.stream(self.side):
            accumulator = weight.expand_as(weight).grad_fn.next_functions[0][0]
        accumulator.register_hook(reduce)
        return weight, accumulator

    def gradient_hook(self, number):
        """NVIDIA/Megatron-LM#3670: a reduction follows the default stream, and not its hook's."""
        self.number = number
        (self._hooked_weight[0] * number).sum().backward()
        torch.cuda.synchronize()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=[name for name in vars(Programs) if name[0] != "_"])
    parser.add_argument("--repaired", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    programs = Programs(options.repaired)
    torch.cuda.synchronize()
    for number in range(1, STEPS + 1):
        with torch.cuda.nvtx.range("step"):
            getattr(programs, options.program)(number)
    torch.cuda.synchronize()
    wrong = programs.wrong_on_host + int(programs.wrong_on_gpu)
    print(f"WRONG {wrong} times in {STEPS} steps" if wrong else "correct")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
