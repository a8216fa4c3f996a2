"""The Python package, against the command and against SQLite itself."""

import lzma
import re
import shlex
import shutil
import signal
import sys

import programs
import pytest
from browser import CHROMIUM, Browser
from fake_gpu import NO_GPU
from foreign import Torch
from harness import FORMAT_1, ROOT, TRACES, WEIR, rows, run, weir_json
from harness import weir as command
from package import PACKAGE
from samples import hostile

import weir

pytestmark = pytest.mark.filterwarnings("ignore::weir.WeirWarning")

BRANCHES = TRACES / "branches.sqlite"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name, text in {**PACKAGE, **NO_GPU}.items():
        monkeypatch.setenv(name, text)


def test_sql_gives_what_sqlite_does():
    query = "select id, name, start_ns from op order by id"
    frame = weir.open(BRANCHES).sql(query)
    assert list(frame.itertuples(index=False, name=None)) == rows(BRANCHES, query)
    assert list(frame.columns) == ["id", "name", "start_ns"]


def test_sql_sees_the_analyses():
    trace = weir.open(BRANCHES)
    path = trace.sql("select * from critical_path")
    assert path.duration_ns.sum() == path.end_ns.max() - path.start_ns.min() > 0
    assert len(trace.sql("op_wait")) == len(rows(BRANCHES, "select id from op"))


def test_sql_keeps_types_text_and_the_columns_of_no_rows():
    trace = weir.open(FORMAT_1)
    frame = trace.sql("-- a comment\nvalues (9007199254740993, '007', 0.5), (null, 'NA é', null)")
    assert frame.column1[0] == 9007199254740993 and frame.column1.isna()[1]
    assert list(frame.column2) == ["007", "NA é"] and frame.column3[0] == 0.5
    assert list(trace.sql("select id, name from op where 0").columns) == ["id", "name"]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("report", {"top": 2, "whole": False, "rank": None}, "--top 2"),
        ("advise", {}, ""),
        ("simulate", {"streams": 2, "graph": True}, "--streams 2 --graph"),
        ("simulate", {"workers": 2, "as_": "threads"}, "--workers 2 --as threads"),
        ("simulate", {"scale": {"host": 2, "kernel:*": 2}}, "--scale host=2 --scale kernel:*=2"),
        ("sweep", {"streams": range(1, 3)}, "--streams 1,2"),
        ("sweep", {"delay": {"range:step": [0, "1ms"]}}, "--delay range:step=0,1ms"),
    ],
)
def test_an_answer_is_the_commands_json_and_text(name, options, words):
    answer = getattr(weir.open(BRANCHES), name)(**options)
    assert answer == weir_json(name, BRANCHES, *words.split())
    assert f"{answer}\n" == command(name, BRANCHES, *words.split()).stdout
    assert answer.passed


def test_advice_can_be_tried_and_gains_what_it_should(tmp_path):
    """Halving the host's 16 us between launches of 4 us takes a step from 20 us a launch to 12."""
    trace = weir.open(programs.launch_bound(tmp_path / "profile.json"))
    advice = trace.advise(keep_overhead=True)["advice"][0]
    tried = trace.simulate(*shlex.split(advice["changes"]), keep_overhead=True)
    assert tried["step_speedup"] == advice["step_speedup"]
    halved = trace.simulate(scale={"host": 0.5}, keep_overhead=True)
    assert halved["step_speedup"] == pytest.approx(20 / 12, rel=0.03)


def test_a_sweep_has_a_table_and_a_plot(branches):
    sweep = weir.open(branches).sweep(independent="range:branch", streams=[1, 2, 4])
    assert list(sweep.table().step_speedup[1:]) == pytest.approx([1, 2, 4], rel=0.05)
    assert "<svg" in sweep.plot().html


def test_a_folder_of_ranks_opens_and_saves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-job").mkdir()
    for rank in (0, 1):
        profile = Torch(distributedInfo={"rank": rank})
        profile.call("cudaLaunchKernel")
        profile.op(f"of rank {rank}", 7, profile.now, 5)
        profile.save(tmp_path / "-job" / f"{rank}.json")
    job = weir.open("-job")
    monkeypatch.chdir("/")
    for trace in (job, job.save(tmp_path / "job.sqlite")):
        assert sorted(trace.sql("select name from op").name) == ["of rank 0", "of rank 1"]


def test_the_step_of_a_trace_applies_to_every_question(branches):
    assert len(weir.open(branches).sql("step")) == 6
    assert len(weir.open(branches, step="range:branch").sql("step")) == 24


def test_a_finding_is_an_answer_that_has_not_passed(tmp_path):
    fast = weir.open(programs.launch_bound(tmp_path / "fast.json"))
    slow = programs.launch_bound(tmp_path / "slow.json", host_us=60)
    assert fast.compare(slow).status == 1 and not fast.compare(slow).passed
    assert weir.open(slow).compare(fast).passed


def test_races_are_an_answer(tmp_path):
    path = tmp_path / "racy.sqlite"
    path.write_bytes(lzma.decompress((TRACES / "captures" / "racy.sqlite.xz").read_bytes()))
    answer = weir.open(path).races(no_replay=True)
    assert answer["races"] and not answer.passed
    assert answer.text == command("races", path, "--no-replay", status=1).stdout


@pytest.mark.parametrize(
    ("question", "kind", "words"),
    [
        (lambda _: weir.open("/absent"), weir.InputError, ["report", "/absent"]),
        (lambda trace: trace.sql("select x"), weir.InputError, ["sql", BRANCHES, "select x"]),
        (lambda trace: trace.simulate(grph=True), weir.InputError, ["simulate", "--grph"]),
        (lambda trace: trace.simulate(streams=0), weir.InputError, ["simulate", "--streams=0"]),
        (lambda trace: trace.sweep(), weir.InputError, ["sweep", BRANCHES]),
        (lambda trace: trace.replay(), weir.MissingError, ["replay", BRANCHES]),
    ],
)
def test_an_error_is_an_exception_with_the_commands_message(question, kind, words):
    with pytest.raises(kind) as raised:
        question(weir.open(BRANCHES))
    lines = command(*words, status=kind.status).stderr.splitlines()
    assert str(raised.value).splitlines()[0] in [line.partition(": ")[2] for line in lines]
    assert "Try `" not in str(raised.value)


def test_a_warning_is_issued_at_the_callers_line(branches):
    branches.write_bytes(branches.read_bytes()[:-200])
    with pytest.warns(weir.WeirWarning) as caught:
        weir.open(branches)
    assert any("cut short" in str(warning.message) for warning in caught)
    assert {warning.filename for warning in caught} == {__file__}


def test_a_command_that_dies_or_is_absent_gives_no_answer(tmp_path, monkeypatch):
    script = tmp_path / "weir"
    monkeypatch.setenv("WEIR_PROGRAM", str(script))
    with pytest.raises(weir.MissingError):
        weir.open(BRANCHES)
    script.write_text("#!/bin/sh\necho '[]'; kill -KILL $$\n")
    script.chmod(0o755)
    with pytest.raises(weir.Error, match="Killed"):
        weir.open(BRANCHES)


def test_the_manuals_examples_run(tmp_path):
    (tmp_path / "traces").symlink_to(TRACES)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "doc" / "python.md").read_text(), re.S)
    run(sys.executable, "-c", "".join(blocks), cwd=tmp_path)
    assert "changed.sqlite" in (tmp_path / "both.html").read_text()


def test_importing_loads_no_pandas():
    run(sys.executable, "-c", "import sys, weir; assert 'pandas' not in sys.modules")


def test_the_module_becomes_the_command_with_the_signals_of_its_caller():
    assert run(sys.executable, "-m", "weir", "--help").stdout == run(WEIR, "--help").stdout
    words = ["-m", "weir", "SigIgn", "/proc/self/status"]
    ignored = run(sys.executable, *words, env={"WEIR_PROGRAM": shutil.which("grep")}).stdout
    assert not int(ignored.split()[1], 16) & (1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_timeline_works_inside_a_notebooks_page(tmp_path):
    """The frame is sandboxed, so it has to report on itself."""
    probe = """<script>
      const tell = (what) => parent.postMessage(what, "*");
      onerror = (message) => tell(message);
      onunhandledrejection = (event) => tell(String(event.reason));
      timelineReady.then(({ panes }) => {
        document.dispatchEvent(new KeyboardEvent("keydown", { key: "w", bubbles: true }));
        setTimeout(() => tell(panes.length), 1000);
      });
    </script>"""
    page = weir.open(hostile(tmp_path / "hostile.sqlite")).view(BRANCHES)
    frame = weir.Page(page.html + probe, page.height)._repr_html_()
    listener = "window.told = new Promise((done) => (onmessage = ({ data }) => done(data)))"
    notebook = tmp_path / "notebook.html"
    notebook.write_text(f"<meta charset=utf-8><script>{listener}</script>{frame}")
    with Browser() as browser:
        browser.open(notebook)
        assert browser.evaluate("told") == 2
        assert browser.evaluate("document.body.children.length") == 1


def test_the_example_notebook_runs():
    nbclient, nbformat = map(pytest.importorskip, ["nbclient", "nbformat"])
    notebook = nbformat.read(ROOT / "doc" / "example.ipynb", as_version=4)
    resources = {"metadata": {"path": ROOT / "doc"}}
    nbclient.NotebookClient(notebook, timeout=300, resources=resources).execute()
    shown = [
        output.data.get("text/html", output.data["text/plain"])
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if output.output_type == "execute_result"
    ]
    for pattern, count in [("<table", 2), ("<iframe", 2)]:
        assert sum(bool(re.search(pattern, text)) for text in shown) == count
    assert command("report", TRACES / "train.sqlite").stdout.rstrip() in shown
