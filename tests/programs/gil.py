"""gil.py HELD_US RELEASED_US LAUNCH [THREADS]: steps whose gaps hold the GIL for a known time.

Before each memset, a thread waits HELD_US with the GIL and then RELEASED_US without it, both in C.
The launch itself `releases` the GIL, as PyTorch's do, or `keeps` it, as many extensions' do.
It prints the steps a second of all threads together.
"""

import ctypes
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from driver_api import Gpu

STEPS, LAUNCHES = 30, 10

held_us, released_us, launch, *threads = sys.argv[1:]
sleep_holding, sleep_releasing = ctypes.PyDLL(None).usleep, ctypes.CDLL(None).usleep


def work(_):
    gpu = Gpu()
    if launch == "keeps":
        gpu.cuda = ctypes.PyDLL("libcuda.so.1")
    start = time.perf_counter()
    for _ in range(STEPS):
        for size in range(1, LAUNCHES + 1):
            for sleep, us in (sleep_holding, int(held_us)), (sleep_releasing, int(released_us)):
                if us:
                    sleep(us)
            gpu.fill(0, size)
        gpu.wait()
    return STEPS / (time.perf_counter() - start)


count = int(threads[0]) if threads else 1
with ThreadPoolExecutor(count) as pool:
    print(sum(pool.map(work, range(count))))
