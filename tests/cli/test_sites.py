"""Answers by source line and operator, from made-up PyTorch profiles whose times add up exactly."""

import shlex
import shutil
import sys
from contextlib import contextmanager

import pytest
from harness import ROOT, rows, value, weir, weir_json
from recorder import needs_scenes

from profiles import Profile

EXACT = "--keep-overhead"
LOADER = "torch/utils/data/dataloader.py(700): __next__"
LLAMA = "transformers/models/llama/modeling_llama.py(70): forward"
ELEMENTWISE = "void at::native::vectorized_elementwise_kernel<4>(int)"
STEP_US = 5000 + 3 * 54 + 54 + 54 + 2000 + 4


class Training(Profile):
    load_us = 5000

    @contextmanager
    def event(self, category, name, **arguments):
        start, event = self.now, self.add(category, name, self.now, 0, **arguments)
        yield
        event["dur"] = self.now - start

    def python(self, name):
        return self.event("python_function", name)

    def operator(self, name, **arguments):
        return self.event("cpu_op", name, **arguments)

    def launch(self, operator, kernel, duration):
        with self.operator(operator):
            self.now += 50
            self.kernel(kernel, duration)

    def backward(self):
        engine = "<built-in method run_backward of torch._C._EngineBase object at 0x7f00>"
        with self.python("train.py(30): backward"), self.python(engine):
            self.tid += 1
            with self.operator("autograd::engine::evaluate_function: MmBackward0"):
                self.launch("aten::mm", "backward_gemm", 2000)
            self.tid -= 1

    def step(self):
        with self.python("train.py(10): load"), self.python(LOADER):
            with self.python("<built-in function sleep>"):
                self.now += self.load_us
        with self.python("train.py(20): forward"), self.python("nn.Module: Llama_0"):
            with self.python(LLAMA):
                for _ in range(3):
                    self.launch("aten::mul", ELEMENTWISE, 10)
                with self.operator("aten::linear"):
                    self.launch("aten::addmm", "gemm", 20)
        self.backward()
        with self.python("train.py(40): log"), self.operator("aten::item"):
            self.sync()


def training(path, load_us=5000, **options):
    profile = Training(**options)
    profile.load_us = load_us
    helper = {"ph": "M", "name": "thread_name", "pid": profile.pid, "tid": profile.tid + 1}
    profile.events.append({**helper, "args": {"name": "pt_autograd_0"}})
    with profile.python("train.py(1): <module>"):
        for _ in profile.steps(8):
            profile.step()
    return profile.save(path)


@pytest.fixture
def trace(tmp_path):
    weir("import", training(tmp_path / "profile.json"), "-o", tmp_path / "trace.sqlite")
    return tmp_path / "trace.sqlite"


def stack(trace, kernel):
    query = """select file, line, function, user from site
        where call_id = (select call_id from op where name = ?) order by depth"""
    return rows(trace, query, kernel)


def test_an_import_keeps_stacks_modules_and_operators(trace):
    assert stack(trace, "gemm") == [
        ("transformers/models/llama/modeling_llama.py", 70, "forward", 0),
        ("", None, "nn.Module: Llama_0", 0),
        ("train.py", 20, "forward", 1),
        ("train.py", 1, "<module>", 1),
    ]
    assert dict(rows(trace, "select name, operator from op")) == {
        ELEMENTWISE: "aten::mul",
        "gemm": "aten::addmm",
        "backward_gemm": "aten::mm",
    }


def test_a_backward_kernel_has_the_call_of_backward(trace):
    assert [line for _, line, _, _ in stack(trace, "backward_gemm")] == [30, 1]


def test_the_report_gives_each_line_its_time(trace):
    report = weir_json("report", trace, EXACT)
    steps = report["steps"]
    keys = ["ops", "gpu_ns", "host_ns", "wait_ns", "gpu_idle_ns"]
    lines = {site["line"]: [site[key] / steps for key in keys] for site in report["sites"]}
    assert report["step_ns"] == STEP_US * 1000
    assert lines == {
        10: [0, 0, 5000e3, 0, 5000e3],
        20: [4, 50e3, 216e3, 0, 216e3 - 30e3],
        30: [1, 2000e3, 54e3, 0, 54e3 - 20e3],
        40: [0, 0, 0, pytest.approx(2004e3, abs=1e3), pytest.approx(4e3, abs=1e3)],
    }
    assert {site["operator"]: site["ops"] / steps for site in report["operators"]} == {
        "aten::mul": 3,
        "aten::linear": 1,
        "autograd::engine::evaluate_function: MmBackward0": 1,
        "aten::item": 0,
    }
    text = weir("report", trace, EXACT).stdout
    assert text.index("train.py:10 in load") < text.index("    dataloader.py:700 in __next__")
    assert "at train.py:40 in log (aten::item)\n" in text


def test_what_the_host_does_after_the_last_step_is_no_part_of_it(tmp_path):
    profile = Training()
    for number in profile.steps(4):
        with profile.python("train.py(20): forward"):
            profile.launch("aten::mm", "gemm", 10)
        if number == 3:
            with profile.python("train.py(90): save"):
                profile.now += 30000
                profile.call("cudaFree")
    report = weir_json("report", profile.save(tmp_path / "saved.json"), EXACT)
    assert sum(site["host_ns"] for site in report["sites"]) == pytest.approx(
        report["time_ns"], rel=0.1
    )


def step_us(trace, *changes):
    return weir_json("simulate", trace, EXACT, *changes)["changed"]["step_ns"] / 1000


@pytest.mark.parametrize(
    ("selector", "saved_us"),
    [
        ("host&func:__next__", 5000),
        ("host&at:data/dataloader.py", 5000),
        ("host&at:train.py:10", 5000),
        ("host&func:nn.Module: Llama_*", 200),
        ("host&operator:aten::mul", 150),
        ("at:train.py:30", 2000),
        ("operator:*MmBackward0", 2000),
        ("func:backward&kernel:*gemm", 2000),
    ],
)
def test_selectors_name_lines_functions_and_operators(trace, selector, saved_us):
    saved = step_us(trace, "--scale", f"{selector}=1") - step_us(trace, "--scale", f"{selector}=0")
    assert saved == pytest.approx(saved_us, abs=15)


@pytest.mark.parametrize(
    ("selector", "hint"),
    [
        ("at:rain.py", "\n  train.py"),
        ("at:train.py:25", "lines in the trace are 20 and 30"),
        ("func:forwrd", "\n  forward"),
        ("operator:addmm", "\n  aten::addmm"),
        ("func:__next__", "add &host"),
    ],
)
def test_a_selector_that_matches_nothing_says_what_would(trace, selector, hint):
    assert hint in weir("simulate", trace, "--scale", f"{selector}=0", status=2).stderr


@pytest.mark.parametrize("selector", ["at:train.py:20", "func:forward", "operator:aten::mul"])
def test_a_step_begins_where_the_program_enters_the_code(trace, selector):
    report = weir_json("report", trace, EXACT, "--step", selector)
    assert report["step_ns"] == STEP_US * 1000 and report["steps"] >= 6


def test_advice_names_the_line(trace):
    answer = weir_json("advise", trace, EXACT)
    ideas = {idea["kind"]: idea for idea in reversed(answer["advice"] + answer["tried"])}
    assert answer["advice"][0]["kind"] == "load_ahead"
    assert ideas["load_ahead"]["step_ns"] / 1000 == pytest.approx(STEP_US - 5000, abs=30)
    assert ideas["fuse"]["site"]["file"].endswith("modeling_llama.py")
    for kind, line in {"load_ahead": 10, "drop_sync": 40, "faster_kernel": 30}.items():
        assert (ideas[kind]["site"]["file"], ideas[kind]["site"]["line"]) == ("train.py", line)
        changes = shlex.split(ideas[kind]["changes"])
        assert step_us(trace, *changes) * 1000 == ideas[kind]["step_ns"]


def test_loading_ahead_may_still_cost_two_milliseconds_to_take_each_batch(trace):
    idea = weir_json("advise", trace, EXACT)["advice"][0]
    assert idea["kind"] == "load_ahead" and idea["step_ns"] == (STEP_US - 5000) * 1000
    assert idea["step_speedup_low"] == pytest.approx(STEP_US / (STEP_US - 3000), rel=0.06)


def test_joined_ranks_keep_their_host_time(tmp_path):
    ranks = [training(tmp_path / f"{rank}.json", pid=100 * rank + 1, rank=rank) for rank in (0, 1)]
    weir("import", *ranks, "-o", tmp_path / "job.sqlite")
    report = weir_json("report", tmp_path / "job.sqlite", EXACT)
    assert report["sites"][0]["host_ns"] == 5000e3 * report["steps"]


def test_an_old_profile_has_stacks_on_its_operators(tmp_path):
    """The time between two operators is that of the call from the user's code that both are in."""
    profile = Training()
    loading = "/v/site-packages/torchvision/f.py({}): f;/v/site-packages/" + LOADER + ";t.py(7): g;"
    for _ in profile.steps(6):
        for line in (1, 2):
            with profile.event("Operator", "aten::div", **{"Call stack": loading.format(line)}):
                profile.now += 200
            profile.now += 3000 * (line == 1)
        with profile.event("Operator", "aten::mm", **{"Call stack": "t.py(9): g"}):
            profile.kernel("gemm", 10)
    report = weir_json("report", profile.save(tmp_path / "old.json"), EXACT)
    assert [(site["line"], site["ops"] > 0) for site in report["sites"]] == [(7, False), (9, True)]
    library = report["library_sites"][0]
    assert library["library"]["function"] == "__next__"
    assert library["host_ns"] == 3000e3 * report["steps"]


def test_a_long_gap_with_no_sample_is_not_blamed_on_the_next_call(tmp_path):
    profile = Training()
    for _ in profile.steps(6):
        profile.now += 5000
        profile.launch("aten::mm", "gemm", 10)
    report = weir_json("report", profile.save(tmp_path / "gaps.json"), EXACT)
    assert report["operators"][0]["host_ns"] <= 54e3 * report["steps"]


def test_a_comparison_names_the_function_that_got_slower(trace, tmp_path):
    slower = training(tmp_path / "slower.json", load_us=8000)
    first, second = weir_json("compare", trace, slower, EXACT, status=1)["functions"][:2]
    assert (first["name"], first["b_ns"] - first["a_ns"]) == ("train.py in load", 3000e3)
    assert second["a_ns"] == second["b_ns"]


def test_folded_stacks(trace, tmp_path):
    weir("export", trace, "--folded", "-o", tmp_path / "folded")
    lines = dict(line.rsplit(" ", 1) for line in (tmp_path / "folded").read_text().splitlines())
    loader = (
        "<module> (train.py:1);load (train.py:10);__next__ (torch/utils/data/dataloader.py:700)"
    )
    assert int(lines[f"host;{loader}"]) == 7 * 5000e3
    gpu_ns = sum(int(time) for stack, time in lines.items() if stack.startswith("GPU;"))
    assert gpu_ns == value(trace, "select sum(duration_ns) from op")


@needs_scenes
def test_a_layout_of_streams_names_the_call_of_the_branch(fake):
    program = ROOT / "tests" / "programs" / "stacks.py"
    fake.record(sys.executable, program, "branches", options="--keep-overhead --capture=all")
    changes = ["simulate", fake.trace, "--streams", 2, "--step", "call:cudaDeviceSynchronize"]
    pieces = weir_json(*changes, env=fake.env)["layout"]["pieces"]
    lines = [piece["line"] for piece in pieces if piece["new_stream"] and piece["ops"]]
    source = program.read_text().splitlines()
    assert len(lines) > 10
    assert all(source[line - 1].strip().startswith("fill(") for line in lines)
    text = weir(*changes, env=fake.env).stdout
    assert f"stacks.py:{lines[-1]} in branches" in text and "first op" not in text


@needs_scenes
def test_advice_quotes_a_line_only_while_its_file_is_unchanged(fake, tmp_path):
    program = shutil.copy(ROOT / "tests" / "programs" / "stacks.py", tmp_path)
    fake.record(sys.executable, program, "loader")
    quote = "in loader: time.sleep(0.01)\n"
    assert quote in weir("advise", fake.trace, "--verbose").stdout
    assert b"time.sleep" not in fake.trace.read_bytes()
    with open(program, "a") as file:
        file.write("\n")
    text = weir("advise", fake.trace, "--verbose").stdout
    assert "in loader" in text and "time.sleep" not in text
