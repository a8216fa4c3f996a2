"""PyTorch profiles of small made-up programs, whose what-if answers can be worked out by hand.

Times are in microseconds. Ops are timed as on a GPU whose only limit is its hardware queues.
"""

from contextlib import contextmanager

from profiles import CALL_US, Profile

MAIN = 7
QUEUES = 8


class Program(Profile):
    def __init__(self):
        super().__init__(pid=1)
        self.queue_free = {}

    def work(self, us):
        self.now += us

    def kernel(self, name, us, blocks=1, stream=MAIN):
        self.call("cudaLaunchKernel")
        queue = stream % QUEUES
        start = max(self.now, self.ready.get(stream, 0), self.queue_free.get(queue, 0)) + 1
        self.queue_free[queue] = start
        shape = {"grid": [blocks, 1, 1], "block": [256, 1, 1], "registers per thread": 32}
        self.op(name, stream, start, us, **shape)

    def pageable_upload(self, size, us):
        start = max(self.now, self.ready.get(MAIN, 0)) + 2
        self.call("cudaMemcpyAsync", start + us + CALL_US - self.now)
        self.op("Memcpy HtoD (Pageable -> Device)", MAIN, start, us, "gpu_memcpy", bytes=size)

    @contextmanager
    def range(self, name):
        with super().range(name):
            self.work(0.5)
            yield
            self.work(0.5)

    def save(self, path):
        self.sync()
        return super().save(path)


def branches(path, blocks=1, name="branch", kernel="softmax", set_up_us=0):
    """Steps of four branches, one after another, of two 500 us kernels each."""
    program = Program()
    if set_up_us:
        program.kernel("init", 5)
        program.work(set_up_us)
    for _ in program.steps(6):
        program.kernel("fork", 2)
        for _ in range(4):
            with program.range(name):
                program.kernel(kernel, 500, blocks)
                program.kernel(kernel, 500, blocks)
        program.kernel("join", 2)
    return program.save(path)


def launch_bound(path, steps=6, kernels=50, host_us=16, kernel_us=3):
    """Steps of short kernels: by default of 3 us, launched every 20 us."""
    program = Program()
    for _ in program.steps(steps):
        for number in range(kernels):
            program.work(host_us)
            program.kernel(f"small_{number % 5}", kernel_us)
    return program.save(path)


def stop_and_go(path):
    """Steps in which the host works for 1 ms, launches 1 ms of work, and waits for that."""
    program = Program()
    for _ in program.steps(6):
        program.work(1000)
        program.kernel("model", 1000, blocks=1056)
        with program.range("log"):
            program.sync()
    return program.save(path)


def uploads(path):
    """Steps that mostly upload 16 MiB of pageable memory."""
    program = Program()
    for _ in program.steps(6):
        program.pageable_upload(16 << 20, 2000)
        program.kernel("model", 100)
    return program.save(path)


def many_streams(path, streams=16, streams_used=16):
    """Steps that give each stream in turn four 200 us kernels, and wait for all."""
    program = Program()
    for _ in program.steps(6):
        for stream in range(streams):
            for _ in range(4):
                program.kernel("chain", 200, stream=13 + stream % streams_used)
        program.sync()
    return program.save(path)
