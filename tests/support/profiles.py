"""Writes PyTorch profiles. Times are in microseconds."""

import json
from contextlib import contextmanager

CALL_US = 4
H100 = {
    "id": 0,
    "name": "NVIDIA H100 80GB HBM3",
    "totalGlobalMem": 80 << 30,
    "computeMajor": 9,
    "computeMinor": 0,
    "numSms": 132,
    "maxThreadsPerMultiprocessor": 2048,
    "regsPerMultiprocessor": 65536,
    "sharedMemPerMultiprocessor": 233472,
}


class Writer:
    """One process's events, at the times given, which count from `origin`."""

    def __init__(self, pid, origin=0, **header):
        self.header = {"deviceProperties": [H100], **header}
        self.pid, self.tid, self.origin = pid, pid, origin
        self.events = []
        self.now, self.correlation = 0, 0
        self.ready = {}

    def add(self, cat, name, ts, dur, pid=None, tid=None, **args):
        where = {"pid": self.pid if pid is None else pid, "tid": self.tid if tid is None else tid}
        event = {"ph": "X", "cat": cat, "name": name, **where, "ts": self.origin + ts, "dur": dur}
        self.events.append({**event, "args": args})
        return self.events[-1]

    def add_call(self, name, dur):
        self.correlation += 1
        event = self.add("cuda_runtime", name, self.now, dur, correlation=self.correlation)
        self.now += dur
        return event

    def add_on_stream(self, cat, name, ts, dur, stream, **args):
        """An event of the latest call."""
        where = {"device": 0, "context": 1, "stream": stream, "correlation": self.correlation}
        return self.add(cat, name, ts, dur, pid=0, tid=stream, **{**where, **args})

    def op(self, name, stream, start, dur, cat="kernel", **args):
        self.ready[stream] = start + dur
        return self.add_on_stream(cat, name, start, dur, stream, **args)

    def text(self):
        events = ",\n".join(json.dumps(event) for event in self.events)
        return f'{json.dumps(self.header)[:-1]},\n"traceEvents": [\n{events}\n]}}\n'

    def save(self, path):
        path.write_text(self.text())
        return path


class Profile(Writer):
    """No latencies, so times add up exactly: an op starts once launched and its stream is free."""

    def __init__(self, pid=100, rank=None):
        super().__init__(pid, origin=1000)
        if rank is not None:
            self.header["distributedInfo"] = {"backend": "nccl", "rank": rank, "world_size": 2}

    def call(self, name, duration=CALL_US):
        self.add_call(name, duration)

    def _op(self, category, name, duration, stream, not_before, **arguments):
        start = max(self.now, self.ready.get(stream, 0), not_before)
        self.op(name, stream, start, duration, category, **arguments)

    def kernel(self, name, duration, stream=7, cost=CALL_US, not_before=0, **arguments):
        self.call("cudaLaunchKernel", cost)
        shape = {"grid": [1, 1, 1], "block": [128, 1, 1], "registers per thread": 32}
        self._op("kernel", name, duration, stream, not_before, **shape, **arguments)

    def copy(self, name, duration, size, stream=7):
        self.call("cudaMemcpyAsync")
        self._op("gpu_memcpy", name, duration, stream, 0, bytes=size)

    def operators(self, count, each):
        """Host work that the profiler logged, and so slowed."""
        for _ in range(count):
            self.add("cpu_op", "aten::view", self.now, each - 1)
            self.now += each

    def wait(self, stream, source):
        """Makes a stream wait for all that another has been given."""
        self.call("cudaEventRecord")
        self.call("cudaStreamWaitEvent")
        arguments = {
            "cuda_sync_kind": "Stream Wait Event",
            "wait_on_stream": source,
            "wait_on_cuda_event_record_corr_id": self.correlation - 1,
            "wait_on_cuda_event_id": self.correlation,
        }
        self.add_on_stream("cuda_sync", "Stream Wait Event", self.now - 1, 1, stream, **arguments)
        self.ready[stream] = max(self.ready.get(stream, 0), self.ready.get(source, 0))

    def sync(self):
        self.call(
            "cudaDeviceSynchronize", max([self.now, *self.ready.values()]) - self.now + CALL_US
        )

    @contextmanager
    def range(self, name):
        start = self.now
        yield
        self.add("user_annotation", name, start, self.now - start)

    def steps(self, count):
        for number in range(count):
            with self.range(f"ProfilerStep#{number}"):
                yield number
