"""Whatever happens: no crash, no hang, no damaged earlier file, nothing stray, and a clear message.

WEIR_STRESS=N multiplies the number of random trials. Each trial's seed is its number.
"""

import functools
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import fake_gpu
import programs
import pytest
from harness import FORMAT_1, WEIR, rows, run, value, weir
from recorder import FAKE, needs_scenes
from samples import edit
from scenes import SCENES, numbers

SCALE = int(os.environ.get("WEIR_STRESS", 1))
SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT]
FAKES = {"record": FAKE, "replay": fake_gpu.fake()}

# IN stands for a trace, and OUT for the output.
WRITERS = [
    "import IN -o OUT",
    "simulate IN --streams 1 -o OUT",
    "sweep IN --streams 1,2 -o OUT",
    "view IN -o OUT",
    "export IN -o OUT",
    pytest.param("replay IN --rank 0 --rounds 1 -o OUT", marks=fake_gpu.needed),
    pytest.param("record --keep-overhead -o OUT SCENES steps 100", marks=needs_scenes),
]
PRINTERS = ["sql IN critical_path", "report IN", "advise IN", "compare IN IN", "simulate IN --json"]
READERS = [*PRINTERS[:-1], *WRITERS[:-1]]


def each(lines):
    names = [getattr(line, "values", [line])[0].split()[0] for line in lines]
    return pytest.mark.parametrize("line", lines, ids=names)


def trials(count):
    return [random.Random(seed) for seed in range(count * SCALE)]


@functools.cache
def earlier_result(command):
    """The extension and the bytes of a file that the command is willing to replace."""
    if command in ("sweep", "view"):
        return ".html", b"<!doctype html> earlier"
    if command == "export":
        return ".json", b'{"weir": "earlier"}'
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "earlier.sqlite")
        weir("import", FORMAT_1, "-o", trace)
        edit(trace, "pragma page_size = 1024; vacuum")
        return ".sqlite", trace.read_bytes()


class Job:
    """A command line whose output has a folder to itself, and an earlier file in its place."""

    def __init__(self, line, folder, source=FORMAT_1, program=WEIR):
        self.folder, self.scratch = folder / "out", folder / "tmp"
        self.folder.mkdir(exist_ok=True)
        self.scratch.mkdir(exist_ok=True)
        extension, self.earlier = earlier_result(line.split()[0])
        self.out = self.folder / f"résult at{extension}"
        self.reset()
        words = {"IN": source, "OUT": self.out, "SCENES": SCENES}
        self.command = [program, *(words.get(word, word) for word in line.split())]
        self.env = {**FAKES.get(line.split()[0], {}), "TMPDIR": self.scratch}

    def reset(self):
        self.out.write_bytes(self.earlier)

    def run(self, *prefix, **options):
        return run(*prefix, *self.command, env=self.env, **options)

    @contextmanager
    def started(self, **streams):
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, **streams}
        with subprocess.Popen(
            self.command,
            env={**os.environ, **self.env},
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **streams,
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def seconds(self):
        start = time.monotonic()
        self.run()
        return time.monotonic() - start

    def kill(self, number, after_s):
        """Returns once every process that shares the command's stderr has ended."""
        self.reset()
        with self.started() as process:
            time.sleep(after_s)
            process.send_signal(number)
            assert b"Sanitizer:" not in process.communicate(timeout=60)[1]
            assert process.returncode in (0, -number)

    def kept(self):
        return self.out.read_bytes() == self.earlier

    def strays(self):
        return [
            path for path in [*self.folder.iterdir(), *self.scratch.iterdir()] if path != self.out
        ]


def ops_count(trace):
    assert rows(trace, "pragma integrity_check") == [("ok",)]
    return value(trace, "select count(*) from op")


def isolated(*options):
    """A prefix that runs a command in namespaces of its own."""
    prefix = ["unshare", "--user", *options]
    if not shutil.which("unshare") or run(*prefix, "true", status=None).returncode:
        pytest.skip("needs user namespaces")
    return prefix


@each(["import IN -o OUT", WRITERS[-2]])
def test_a_killed_command_leaves_the_old_file_or_a_whole_one(tmp_path, line):
    job = Job(line, tmp_path, programs.launch_bound(tmp_path / "in.json", steps=40))
    seconds = job.seconds()
    whole = ops_count(job.out)
    for chance, number in zip(trials(9), SIGNALS * 3 * SCALE, strict=True):
        before = set(job.strays())
        job.kill(number, chance.uniform(0, seconds))
        assert job.kept() or ops_count(job.out) == whole
        assert number == signal.SIGKILL or set(job.strays()) <= before
    job.run()
    assert not job.strays()


@needs_scenes
@pytest.mark.parametrize("number", SIGNALS)
def test_a_killed_recording_can_be_had_up_to_its_end(tmp_path, number):
    job = Job("record --keep-overhead -o OUT SCENES steps 2000", tmp_path)
    seconds = job.seconds()
    whole = numbers(job.out)
    for chance in trials(4):
        job.kill(number, chance.uniform(0, seconds))
        assert number == signal.SIGKILL or not job.strays()
        for spool in job.scratch.iterdir():
            weir("record", "--from-spool", spool, "-o", job.out, status=None)
            shutil.rmtree(spool)
        if not job.kept():
            recorded = numbers(job.out)
            assert recorded == whole[: len(recorded)]
            assert recorded == whole or rows(job.out, "select 1 from anomaly where kind = 'cut'")


@needs_scenes
def test_a_program_that_outlives_its_launcher_marks_its_spool_as_cut(fake):
    with fake.launch(SCENES, "slow", 200) as launcher:
        fake.await_spool(2)
        launcher.kill()
        launcher.communicate(timeout=60)
    [spool] = fake.scratch.iterdir()
    assert "was killed" in weir("record", "--from-spool", spool, "-o", fake.trace).stderr


@needs_scenes
def test_what_is_left_of_a_stored_window_does_not_replace_its_trace(fake):
    with fake.launch(SCENES, "slow", 10000) as launcher:
        fake.await_spool(4)
        weir("stop", launcher.pid)
        os.killpg(launcher.pid, signal.SIGKILL)
    [spool] = fake.scratch.iterdir()
    done = weir("record", "--from-spool", spool, "-o", fake.trace, status=2)
    assert "written already" in done.stderr


@each(WRITERS)
def test_a_full_disk_is_named(tmp_path, line):
    job = Job(line, tmp_path)
    size = len(job.earlier) + 4096
    script = f"""cp -r "$0" "$0.old" && mount -t tmpfs -o size={size} none "$0" || exit 77
        cp "$0".old/* "$0"; "$@" >/dev/null; echo $?; diff -r "$0.old" "$0" 2>&1"""
    done = job.run(
        *isolated("--map-root-user", "--mount"), "sh", "-c", script, job.folder, status=None
    )
    if done.returncode == 77:
        pytest.skip("needs to mount a tmpfs")
    assert done.stdout == "2\n"
    assert str(job.out) in done.stderr and ("No space" in done.stderr or "is full" in done.stderr)


@each(WRITERS[:-1])
def test_a_limit_on_the_size_of_files_is_named(tmp_path, line):
    job = Job(line, tmp_path)
    done = job.run(
        status=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    )
    assert str(job.out) in done.stderr and "too large" in done.stderr
    assert job.kept() and not job.strays()


@each([*PRINTERS, *WRITERS[:3], "--help", "report --help"])
def test_results_that_cannot_be_printed_are_no_success(tmp_path, line):
    job = Job(line, tmp_path)
    with open("/dev/full", "w") as full, job.started(stdout=full) as process:
        assert b"cannot write" in process.communicate(timeout=60)[1]
        assert process.returncode == 2
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe, job.started(stdout=pipe) as process:
        assert process.wait(60) == -signal.SIGPIPE
    assert not job.strays()


@each(WRITERS)
def test_closed_streams_do_not_lead_into_the_output(tmp_path, line):
    job = Job(line, tmp_path)
    job.run("sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", status=None)
    content = job.out.read_bytes()
    assert content.startswith((b"SQLite format 3", b"<!", b"{")) and b"weir: " not in content
    assert not job.strays()


@each(WRITERS)
def test_several_at_once_on_one_output(tmp_path, line):
    job = Job(line, tmp_path)
    job.run()
    is_trace = job.out.read_bytes().startswith(b"SQLite")
    digest = ops_count if is_trace else lambda path: path.read_bytes()
    alone = digest(job.out)
    job.reset()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: job.run(), range(3 * SCALE)))
    assert digest(job.out) == alone and not job.strays()


@each([*WRITERS, *PRINTERS[:-1]])
def test_a_read_only_folder_can_be_read_and_is_named_as_an_output(tmp_path, line):
    job = Job(line, tmp_path, tmp_path / "out" / "in.sqlite")
    shutil.copy(FORMAT_1, job.folder / "in.sqlite")
    job.folder.chmod(0o555)
    # Root may write anywhere, except from a namespace that does not know it.
    done = job.run(*(isolated() if os.geteuid() == 0 else []), status=2 if "OUT" in line else 0)
    job.folder.chmod(0o755)
    assert done.stdout or f"cannot write {job.out}: Permission denied" in done.stderr
    assert job.kept() and len(job.strays()) == 1


@each([*WRITERS, *PRINTERS[:-1]])
def test_odd_paths(tmp_path, line):
    folder = tmp_path / "données d'été [1] ?#& 名"
    folder.mkdir()
    shutil.copy(FORMAT_1, folder / "file:in?mode=memory")
    job = Job(line, folder, "file:in?mode=memory")
    job.run(cwd=folder)
    assert job.kept() == ("OUT" not in line) and not job.strays()


def cut(size):
    return lambda path: os.truncate(path, size(path.stat().st_size))


def changed(script):
    return lambda path: edit(path, script)


DAMAGE = {
    "empty": (cut(lambda size: 0), "empty"),
    "header": (cut(lambda size: 60), "malformed|damaged"),
    "half": (cut(lambda size: size // 2), "malformed|damaged"),
    "last byte": (cut(lambda size: size - 1), "malformed|damaged"),
    "newer": (changed("pragma user_version = 3"), "version 3"),
    "no table": (changed("drop table stored_call"), "stored_call"),
    "cycle": (
        changed("""update stored_edge set src = (
                       select max(b.id) from op a join op b using (call_id) where a.id = dst)
                   where dst in (select id from op where node = 1)"""),
        "cycle",
    ),
    "wait for itself": (
        changed("update stored_call set record = id where record is not null"),
        "earlier event record",
    ),
}


@each(READERS)
def test_each_command_says_what_is_wrong_with_a_trace(tmp_path, line):
    job = Job(line, tmp_path, tmp_path / "in")
    for name, (damage, cause) in DAMAGE.items():
        damage(shutil.copyfile(FORMAT_1, tmp_path / "in"))
        done = job.run(status=2)
        assert str(tmp_path / "in") in done.stderr, name
        assert re.search(cause, done.stderr.replace(str(tmp_path), "")), name
        assert job.kept() and not done.stdout and not job.strays()


def bytes_spoil(path, chance):
    """Changes a few of the bytes that are in use, which few zeros are."""
    data = bytearray(path.read_bytes())
    used = [found.start() for found in re.finditer(rb"[^\0]", data)] or range(len(data))
    for at in chance.choices(used, k=chance.choice([1, 3, 20])):
        data[min(at + chance.randrange(4), len(data) - 1)] = chance.choice([0, 1, 127, 128, 255])
    path.write_bytes(data)


def values_spoil(path, chance):
    """Leaves the file well formed, and mostly within the rules that a reader checks."""
    columns = rows(
        path,
        """select m.name, c.name from sqlite_master m, pragma_table_info(m.name) c
           where m.type = 'table' and c.type like 'int%' and not c.pk order by 1, 2""",
    )
    table, column = chance.choice(columns)
    new = chance.choice([0, 1, f'"{column}" + 1', 255, 65535, 2**31 - 1, 2**32 - 1, 9 * 10**16])
    some = chance.choice(["1", "id = 1", "id % 7 = 3"])
    edit(path, f'update or ignore {table} set "{column}" = {new} where {some}')


def cycles_add(path, chance):
    """Where no rule forbids one: ops wait for the next step, or a rank reverses its collectives."""
    script = f"""update stored_edge set src = dst + 20, kind = {chance.randrange(6)}
                 where dst < 60 and id % 5 = {chance.randrange(5)}"""
    reverse = "update stored_op set collective = 3 - collective where id % 2"
    edit(path, chance.choice([script, reverse]))


@each(READERS)
@pytest.mark.parametrize("spoil", [bytes_spoil, values_spoil, cycles_add])
def test_a_corrupted_trace_is_read_or_refused(tmp_path, line, spoil):
    job = Job(line, tmp_path, tmp_path / "in")
    job.env["WEIR_WATCHDOG"] = "10s"
    for seed in range(3 * SCALE):
        spoil(shutil.copyfile(FORMAT_1, tmp_path / "in"), random.Random(f"{line} {seed}"))
        job.reset()
        done = job.run(status=None, timeout=60)
        assert done.returncode in (0, 2, 3), done.stderr
        assert not done.returncode or (done.stderr.startswith("weir: ") and job.kept())
        assert not job.strays()


@pytest.mark.parametrize("scene", ["edges", "copies", "nested", "workers"])
def test_a_corrupted_spool_is_refused_or_gives_a_sound_trace(spools, scene):
    spoilt, trace = spools / "spoilt", spools / "run.sqlite"
    for chance in trials(6):
        shutil.copytree(spools / scene, spoilt, dirs_exist_ok=True)
        victim = chance.choice([*sorted(spoilt.glob("*.spool")) * 4, spoilt / "control"])
        if chance.random() < 0.15:
            os.truncate(victim, chance.randrange(victim.stat().st_size))
        else:
            bytes_spoil(victim, chance)
        done = weir("record", "--from-spool", spoilt, "-o", trace, status=None, timeout=60)
        assert done.returncode in (0, 2, 3) and done.stderr.startswith("weir: "), done.stderr
        if not done.returncode:
            assert weir("simulate", trace, status=None, timeout=60).returncode in (0, 2)
