"""soak.py [--fake] [SECONDS]: records eight threads for five minutes, on a GPU or the fake CUPTI.

Exits with 1 if an op was lost, or the program's memory grew by a tenth after a tenth of the time.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from harness import anomalies, value
from recorder import FAKE, Recorder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fake", action="store_true")
    parser.add_argument("seconds", type=int, nargs="?", default=300)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        recorder = Recorder(Path(folder), FAKE if options.fake else {})
        done = recorder.scene("soak", options.seconds, timeout=4 * options.seconds + 60)
        *peaks, launches = done.stdout.splitlines()
        early_mb, late_mb = (int(peaks[i].split()[1]) * 1024 / 1e6 for i in (len(peaks) // 10, -1))
        ops = value(recorder.trace, "select count(*) from op where call_id is not null")
        print(f"ops: {ops} of {launches}; anomalies: {anomalies(recorder.trace)}")
        print(f"peak memory: {early_mb:.1f} MB after a tenth of the time, {late_mb:.1f} at the end")
    return ops != int(launches) or late_mb > 1.1 * early_mb


if __name__ == "__main__":
    sys.exit(main())
