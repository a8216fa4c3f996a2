"""What `-o` may and may not replace, and what an output that is meant to be shared leaves out."""

import shutil
import stat

import pytest
from foreign import Torch, fork_join, nsight_sample
from harness import FORMAT_1, ROOT, TRACES, rows, weir

# What each command writes, and a name for that.
WRITERS = {
    "import": (["import"], "out.sqlite"),
    "simulate": (["simulate"], "out.sqlite"),
    "copy": (["export", "--timeline-only"], "out.sqlite"),
    "export": (["export"], "out.json.gz"),
    "rank": (["export", "--rank", 0], "out.json"),
    "view": (["view"], "out.html"),
    "sweep": (["sweep", "--scale", "kernel:*=1,2"], "out.html"),
}
each_writer = pytest.mark.parametrize("command, name", WRITERS.values(), ids=WRITERS)


@pytest.fixture
def profile(tmp_path):
    return fork_join(Torch(distributedInfo={"rank": 0})).save(tmp_path / "profile.json")


@each_writer
def test_a_file_of_another_format_is_kept(tmp_path, profile, command, name):
    output = tmp_path / name
    others = [profile, nsight_sample().save(tmp_path / "nsight"), ROOT / "profiles/h100.profile"]
    for other in others + [FORMAT_1] * (name != "out.sqlite"):
        shutil.copyfile(other, output)
        assert "will not replace" in weir(*command, profile, "-o", output, status=2).stderr
        assert output.read_bytes() == other.read_bytes()


@each_writer
@pytest.mark.parametrize("mode", [0o640, 0o444])
def test_its_own_output_is_replaced_and_keeps_its_mode(tmp_path, profile, command, name, mode):
    output = tmp_path / name
    output.touch(mode)
    for _ in range(2):
        before = output.stat().st_ino
        weir(*command, profile, "-o", output)
        assert output.stat().st_ino != before and stat.S_IMODE(output.stat().st_mode) == mode


@each_writer
@pytest.mark.parametrize("wrong", ["-", "out.CSV", "out.profile"])
def test_a_name_that_promises_something_else(tmp_path, profile, command, name, wrong):
    weir(*command, profile, "-o", wrong, status=2, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == [profile]


def test_calibrate_keeps_a_trace(tmp_path):
    trace = shutil.copyfile(FORMAT_1, tmp_path / "trace")
    assert "will not replace" in weir("calibrate", "-o", trace, status=2).stderr


def test_one_rank_is_not_replaced_by_a_merge_of_the_others(tmp_path):
    ranks = [tmp_path / f"rank{rank}.sqlite" for rank in range(3)]
    for rank, trace in enumerate(ranks):
        source = fork_join(Torch(distributedInfo={"rank": rank})).save(tmp_path / "p.json")
        weir("import", source, "-o", trace)
    assert "will not replace" in weir("import", "-o", *ranks, status=2).stderr
    assert rows(ranks[0], "select rank from process") == [(0,)]
    for _ in range(2):
        weir("import", *ranks, "-o", tmp_path / "job.sqlite")


def test_an_import_keeps_a_recording(tmp_path, profile):
    original = min(TRACES.glob("*.sqlite"))
    recording = shutil.copyfile(original, tmp_path / "recording.sqlite")
    weir("import", profile, "-o", recording, status=2)
    assert recording.read_bytes() == original.read_bytes()


SECRETS = [b"secret-host", b"GPU-5ec7e7", b"secret project", b"secret-user"]


@pytest.fixture
def private(tmp_path):
    export = nsight_sample()
    export.row("TARGET_INFO_SYSTEM_ENV", name="Hostname", value="secret-host")
    export.tables["TARGET_INFO_GPU"][1]["uuid"] = "GPU-5ec7e7"
    export.tables["ThreadNames"][0]["nameId"] = export.string("/home/secret-user/bin/train")
    for text in "/v1/chat", "/home/secret-user/a/model.py:7", "/home/secret-user/b/model.py:7":
        export.tables["NVTX_EVENTS"].append(export.tables["NVTX_EVENTS"][0] | {"text": text})
    export.kernel("bad\0name", 13, 1_700_000, 1_705_000, 1_709_000)
    (tmp_path / "secret project").mkdir()
    return export.save(tmp_path / "secret project" / "secret-host_7.sqlite")


@pytest.mark.parametrize("writer", ["copy", "view", "sweep"])
def test_what_is_shared_names_no_host_gpu_or_folder(tmp_path, private, writer):
    command, name = WRITERS[writer]
    weir(*command, private, "-o", tmp_path / name)
    assert not [secret for secret in SECRETS if secret in (tmp_path / name).read_bytes()]


def test_the_rest_of_a_shared_copy_stays(tmp_path, private):
    copy = tmp_path / "copy.sqlite"
    weir("export", "--timeline-only", private, "-o", copy)
    weir("report", copy)
    names = [name[:10] for (name,) in rows(copy, "select name from annotation order by 1")]
    assert names == ["/v1/chat", "model.py:7", "model.py:7", "step"]
    weir("export", "--timeline-only", "--include-private", private, "-o", copy)
    assert rows(copy, "select host, program from process") == [
        ("secret-host", "/home/secret-user/bin/train")
    ]


def test_a_page_keeps_them_if_asked(tmp_path, private):
    weir("view", private, "--include-private", "-o", tmp_path / "out.html")
    assert all(secret in (tmp_path / "out.html").read_bytes() for secret in SECRETS)
