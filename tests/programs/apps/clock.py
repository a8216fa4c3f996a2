"""The programs' own clock. It touches neither the GPU nor a profiler."""

import statistics
import time


class Clock:
    def __init__(self):
        self.seconds = []
        self.latest = None

    def tick(self):
        """A step has ended. The first tick, and the first after restart(), only starts one."""
        now = time.perf_counter()
        if self.latest is not None:
            self.seconds.append(now - self.latest)
        self.latest = now

    def restart(self):
        self.latest = None

    def report(self):
        """Leaves out the first fifth of the steps, which warm up."""
        steady = [1e3 * seconds for seconds in self.seconds[len(self.seconds) // 5 :]]
        low, median, high = statistics.quantiles(steady)
        print(
            f"step: {median:.3f} ms (quartiles {low:.3f} and {high:.3f}) over {len(steady)} steps"
        )
        print("each:", *(f"{1e3 * seconds:.3f}" for seconds in self.seconds), flush=True)
