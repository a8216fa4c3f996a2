"""Runs weir for the command-line tests and the benchmarks.

WEIR_BUILD names the build folder; the default is build/.
"""

import json
import os
import re
import resource
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WEIR_BUILD", ROOT / "build")).resolve()
WEIR = BUILD / "weir"
PATH = f"{BUILD}:{os.environ['PATH']}"
TRACES = ROOT / "traces"
FORMAT_1 = ROOT / "tests" / "data" / "format-1.sqlite"
TORCH_PROGRAMS = ROOT / "src" / "workloads" / "torch"


def run(*command, status=0, env=None, timeout=120, **options):
    """Runs a command, and checks its exit status unless that is None. env adds variables."""
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        env={**os.environ, **{key: str(value) for key, value in (env or {}).items()}},
        check=False,
        **options,
    )
    assert "Sanitizer:" not in done.stderr and "runtime error:" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, (
        f"{command} gave status {done.returncode}\n{done.stdout}\n{done.stderr}"
    )
    return done


def weir(*arguments, **options):
    return run(WEIR, *arguments, **options)


def weir_json(command, *arguments, **options):
    return json.loads(weir(command, "--json", *arguments, **options).stdout)


def commands():
    return re.findall(r"^  (\w+)  ", weir("--help").stdout, re.MULTILINE)


def options(command):
    return set(re.findall(r"\[(--[\w-]+)", weir(command, "--usage").stdout))


def rows(trace, query, *parameters):
    """Queries a trace as any SQLite client would."""
    with closing(sqlite3.connect(f"{Path(trace).resolve().as_uri()}?mode=ro", uri=True)) as db:
        return db.execute(query, parameters).fetchall()


def value(trace, query, *parameters):
    [(only,)] = rows(trace, query, *parameters)
    return only


def anomalies(trace):
    return dict(rows(trace, "select kind, count from anomaly"))


def file_limit(size_bytes):
    """A preexec_fn under which a write beyond that size fails. A child can lift the limit."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY))

    return limit


def lives(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def await_true(condition, patience=30):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
