"""Reads a download before any wait, from Python without any framework: download.py HOW."""

import ctypes
import os
import subprocess
import sys
import threading

cuda = ctypes.CDLL("libcuda.so.1")
context, device, pinned = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_void_p()
size = ctypes.c_size_t(256)


def index(host):
    return host[0]


def save(host):
    with open(os.devnull, "wb", buffering=0) as file:
        assert file.write(host) == size.value


def save_by_libc(host):
    assert ctypes.CDLL("libc.so.6").write(os.pipe()[1], host, size) == size.value


def thread(host):
    reader = threading.Thread(target=index, args=[host])
    reader.start()
    reader.join()


def spawn(host):
    """Python resets every signal's action in its child of vfork()."""
    subprocess.run(["true"], check=True)
    assert not cuda.cuMemsetD8Async(device, 1, size, None)
    return index(host)


assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
assert not (cuda.cuCtxSetCurrent(context) or cuda.cuMemAlloc_v2(ctypes.byref(device), size))
assert not cuda.cuMemHostAlloc(ctypes.byref(pinned), size, 0)
assert not cuda.cuMemcpyDtoHAsync_v2(pinned, device, size, None)
globals()[sys.argv[1]]((ctypes.c_uint8 * size.value).from_address(pinned.value))
assert not cuda.cuCtxSynchronize()
