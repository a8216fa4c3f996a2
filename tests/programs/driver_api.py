"""Two streams and two buffers on the CUDA driver, for Python programs that use no framework."""

import ctypes

SIZE = ctypes.c_size_t(256)


class Gpu:
    def __init__(self):
        self.cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        self.main, self.side, self.event = (ctypes.c_void_p() for _ in range(3))
        self.x, self.y = ctypes.c_uint64(), ctypes.c_uint64()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuEventCreate", ctypes.byref(self.event), 2)
        for stream, buffer in [(self.main, self.x), (self.side, self.y)]:
            self.call("cuStreamCreateWithPriority", ctypes.byref(stream), 1, 0)
            self.call("cuMemAlloc_v2", ctypes.byref(buffer), SIZE)

    def call(self, function, *arguments):
        result = getattr(self.cuda, function)(*arguments)
        assert not result, f"{function} gave {result}"

    def fill(self, value, size=SIZE.value):
        """Sets x on the main stream."""
        self.call("cuMemsetD8Async", self.x, value, ctypes.c_size_t(size), self.main)

    def order(self):
        self.call("cuEventRecord", self.event, self.main)
        self.call("cuStreamWaitEvent", self.side, self.event, 0)

    def copy(self):
        """Copies x to y on the side stream."""
        self.call("cuMemcpyAsync", self.y, self.x, SIZE, self.side)

    def download(self):
        """Starts to copy x to pinned memory on the main stream, and returns that."""
        host = ctypes.POINTER(ctypes.c_ubyte)()
        self.call("cuMemHostAlloc", ctypes.byref(host), SIZE, 0)
        self.call("cuMemcpyDtoHAsync_v2", host, self.x, SIZE, self.main)
        return host

    def wait(self):
        self.call("cuCtxSynchronize")

    def result(self):
        host = ctypes.create_string_buffer(SIZE.value)
        self.wait()
        self.call("cuMemcpyDtoH_v2", host, self.y, SIZE)
        return host.raw[0]
