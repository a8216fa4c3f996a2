"""Times the timeline in Chromium: python3 tests/bench/view.py [OPS]"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from browser import Browser
from cases import timed
from harness import weir
from samples import synthetic

OPEN_TARGET_S = 3
FRAME_TARGET_MS = 1000 / 60
OPENINGS = 5

# Pans for 120 frames. Gives the time from each frame to the next, which includes painting.
PAN = """(async () => {
  const times = [];
  for (let frame = 0; frame <= 120; frame++) {
    timeline.pan(frame < 60 ? 7 : -7);
    await new Promise(requestAnimationFrame);
    times.push(performance.now());
  }
  return times.slice(1).map((time, i) => time - times[i]);
})()"""


def cpu_s(browser):
    metrics = browser.send("Performance.getMetrics")["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "ProcessTime")


def open_timed(browser, page):
    """Seconds from asking for the page to its first frame, on the clock and of its process."""
    browser.send("Performance.enable")
    start_s, start_cpu_s = time.perf_counter(), cpu_s(browser)
    browser.open_timeline(page, width=1920, height=1080)
    browser.settle()
    return time.perf_counter() - start_s, cpu_s(browser) - start_cpu_s


def pan_timed(browser, label):
    start_cpu_s = cpu_s(browser)
    frames_ms = browser.evaluate(PAN)
    cpu_ms = 1000 * (cpu_s(browser) - start_cpu_s) / len(frames_ms)
    median_ms, p95_ms = statistics.median(frames_ms), statistics.quantiles(frames_ms, n=20)[-1]
    print(f"pan {label}: a frame {median_ms:.1f} ms, p95 {p95_ms:.1f} ms, {cpu_ms:.1f} ms of CPU")
    return median_ms


def main(ops=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        trace, page = synthetic(Path(folder, "t.sqlite"), ops), Path(folder, "t.html")
        _, wall_s, used_s = timed(weir, "view", trace, "-o", page, timeout=600)
        size_mb = page.stat().st_size / 1e6
        print(f"weir view: {wall_s:.1f} s, {used_s:.1f} s of CPU, {size_mb:.1f} MB")
        openings = []
        for _ in range(OPENINGS):
            with Browser() as browser:
                openings.append(open_timed(browser, page))
        open_s, open_cpu_s = map(statistics.median, zip(*openings, strict=True))
        print(f"open: {open_s:.2f} s, {open_cpu_s:.2f} s of CPU")
        with Browser() as browser:
            open_timed(browser, page)
            frames_ms = []
            for zoom in [1, 30, 1000, 30_000]:
                browser.evaluate(f"timeline.showAll(), timeline.zoom(1 / {zoom})")
                frames_ms.append(pan_timed(browser, f"1/{zoom} of the trace"))
    return open_s > OPEN_TARGET_S or max(frames_ms) > 1.1 * FRAME_TARGET_MS


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
