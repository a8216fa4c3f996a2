"""A short seeded run of the fuzzer on each reader. FUZZ_SEED and FUZZ_RUNS ask for another."""

import os

import pytest
from foreign import Torch, fork_join, nsight_sample
from harness import BUILD, run, weir

SEED, RUNS = os.environ.get("FUZZ_SEED", 1), int(os.environ.get("FUZZ_RUNS", 100))


def varied(links, records=True):
    profile = fork_join(Torch(links, records), steps=2)
    for _ in range(4):
        profile.kernel("ncclDevKernel_AllReduce", 13)
    profile.sync_event(profile.record(13))
    profile.query(profile.record(7))
    for name in ["StreamBeginCapture", "EventRecord", "LaunchKernel", "StreamEndCapture"]:
        profile.call("cuda" + name)
    profile.call("cudaGraphLaunch")
    for node, stream in enumerate([7, 30, 31, 7]):
        profile.op("node", stream, profile.ready[7] + 10 * node, 5)
    profile.call("cudaMemcpy", profile.ready[7] + 30)
    profile.op(
        "Memcpy DtoH (Device -> Pageable)", 7, profile.ready[7] + 2, 9, "gpu_memcpy", bytes=8
    )
    profile.sync(7)
    return profile


def stored(path):
    weir("import", varied("full").save(path.with_suffix(".json")), "-o", path)
    return path


def exported(path):
    weir("export", stored(path.with_suffix(".sqlite")), "-o", path)
    return path


SAMPLES = {
    "linked": varied("full").save,
    "event ids": varied("ids").save,
    "bare": varied(None, records=False).save,
    "nsys": nsight_sample().save,
    "weir": stored,
    "export": exported,
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_mutants_are_read_or_refused(tmp_path, sample):
    source = SAMPLES[sample](tmp_path / "sample")
    done = run(
        BUILD / "tests" / "fuzz-readers", source, tmp_path / "mutant", SEED, RUNS, timeout=RUNS
    )
    assert 0 < int(done.stdout.split()[0]) < RUNS
