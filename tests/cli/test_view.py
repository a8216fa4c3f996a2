"""weir view and the sweep's plot, as Chromium shows them."""

import json
import re

import pytest
from browser import CHROMIUM, SHIFT, Browser
from foreign import Nsight
from harness import rows, value, weir, weir_json
from jobs import Job
from samples import HOSTILE_NAMES, edit, hostile, synthetic

from profiles import Profile

# Where a row of a table is on the screen, and the colour of the pixel at a point of a pane.
HELPERS = """
window.pointOf = (number, kind, id) => {
  const pane = timeline.panes[number], { left, top } = pane.canvas.getBoundingClientRect();
  const [startNs, endNs] = pane.interval({ kind, id });
  const y = pane.shownTrackOf({ kind, id }).y - pane.scroller.scrollTop;
  return [left + timeline.axis.x((startNs + endNs) / 2), top + y + 1];
};
window.colourAt = (x, y) => {
  const canvas = document.elementFromPoint(x, y), { left, top } = canvas.getBoundingClientRect();
  const at = [x - left, y - top].map((length) => length * devicePixelRatio);
  return [...canvas.getContext("2d").getImageData(...at, 1, 1).data];
};
"""
CRITICAL_RED = [0xD9, 0x2D, 0x20, 255]


@pytest.fixture(scope="module")
def chromium():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """Each page must run without an error, and load nothing but itself."""
    yield chromium
    assert not chromium.problems
    assert len([url for url in chromium.requests if not url.startswith("blob:")]) == 1


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return synthetic(tmp_path_factory.mktemp("view") / "train.sqlite")


@pytest.fixture
def show(browser, tmp_path):
    def show(*traces, **options):
        weir("view", *traces, "-o", tmp_path / "page.html")
        browser.open_timeline(tmp_path / "page.html", **options)
        browser.evaluate(HELPERS)
        return browser

    return show


def point_of(page, kind, row, pane=0):
    return page.evaluate(f"pointOf({pane}, '{kind}', {row})")


def colour_at(page, point, down=0):
    return page.evaluate(f"colourAt({point[0]}, {point[1] + down})")


def view_of(page):
    return page.evaluate("[timeline.axis.startNs, timeline.axis.endNs]")


def selection_of(page):
    return page.evaluate("timeline.selection && [timeline.selection.kind, timeline.selection.id]")


def test_bad_usage_leaves_the_files_alone(trace, tmp_path):
    page, before = tmp_path / "page.html", trace.read_bytes()
    page.write_text("<!doctype html>old")
    weir("view", trace, status=2)
    weir("view", trace, trace, trace, "-o", page, status=2)
    assert "missing" in weir("view", trace, tmp_path / "missing", "-o", page, status=2).stderr
    assert "input too" in weir("view", page, trace, "-o", trace, status=2).stderr
    assert list(tmp_path.iterdir()) == [page]
    assert page.read_text().endswith("old") and trace.read_bytes() == before


def test_the_page_holds_the_exact_rows(show, tmp_path):
    path = synthetic(tmp_path / "t")
    edit(path, "update stored_op set correlation = -(1 << 62) where id = 3")
    page = show(path)
    for column in ["start_ns", "duration_ns", "correlation", "call", "node"]:
        stored = [
            cell
            for _, cell in rows(path, f"select id, ifnull({column}, -1) from stored_op order by 1")
        ]
        shown = page.evaluate(f"[...timeline.panes[0].trace.op.{column}]")
        assert list(map(float, shown)) == stored
    assert page.evaluate("timeline.panes[0].rows.map((row) => row.label)") == [
        *["steps", "critical path", "thread 1000"],
        *[f"GPU 0 stream {stream}" for stream in [7, 13, 19, 25]],
    ]


@pytest.mark.parametrize("scale", [1, 2])
def test_ops_are_drawn_where_they_ran_and_the_critical_ones_underlined(show, trace, scale):
    page = show(trace, scale=scale)
    page.press("]", "e")
    query = """select id, id in (select op_id from critical_path where kind = 'op') as critical
        from op where step = 0 and duration_ns > 25000"""
    ops = weir_json("sql", trace, query)
    assert {op["critical"] for op in ops} == {0, 1}
    for op in ops:
        point = point_of(page, "op", op["id"])
        assert colour_at(page, point)[3] == 255
        assert (colour_at(page, point, down=13) == CRITICAL_RED) == op["critical"]
    # While the upload runs on the first stream, the others are empty.
    upload = point_of(page, "op", 0)
    assert colour_at(page, upload, down=22)[3] == 0
    page.press("c")
    assert colour_at(page, upload, down=13) == colour_at(page, upload)


def test_an_unexplained_wait_is_not_called_a_latency(show, tmp_path):
    profile = Profile()
    profile.kernel("first", 100)
    profile.kernel("late", 100, not_before=5000)
    page = show(profile.save(tmp_path / "a.json"))
    labels = page.evaluate("""(({ trace }) => [...trace.segment.duration_ns].map(
        (ns, id) => [ns, sliceLabel(trace, "segment", id)]))(timeline.panes[0])""")
    assert max(labels)[1] == "unexplained"
    assert [label for _, label in labels].count("unexplained") == 1


def test_the_time_before_a_rank_s_profiler_started_is_not_called_host_work(show, tmp_path):
    job = Job(2, named=True, jitter=0)
    job.free[1] += 4000
    job.compute(0, 1000), job.compute(1, 1000), job.collective([0, 1], 1000)
    page = show(job.save(tmp_path / "job"))
    labels = page.evaluate("""(({ trace }) => [...trace.segment.duration_ns].map(
        (ns, id) => [ns, sliceLabel(trace, "segment", id)]))(timeline.panes[0])""")
    assert max(labels) == [pytest.approx(4e6, rel=0.01), "not profiled"]


def test_zooming_and_panning(show, trace):
    page = show(trace)
    whole = view_of(page)
    point = point_of(page, "op", 600)
    page.mouse("Wheel", point, deltaX=0, deltaY=-600)
    page.settle()
    start, end = view_of(page)
    assert end - start == pytest.approx((whole[1] - whole[0]) / 4)
    assert point_of(page, "op", 600) == pytest.approx(point, abs=2)
    page.drag(point, [point[0] - 200, point[1]])
    assert point_of(page, "op", 600)[0] == pytest.approx(point[0] - 200, abs=2)
    assert selection_of(page) is None
    page.press("a")
    assert point_of(page, "op", 600)[0] > point[0] - 100
    page.press(*"w" * 40, *"s" * 60, *"d" * 30)
    assert view_of(page)[0] < whole[1]  # something stays in sight
    page.press("0")
    assert view_of(page) == whole
    page.drag([300, point[1]], [865, point[1]], modifiers=SHIFT)
    measured = page.evaluate("timeline.measure[1] - timeline.measure[0]")
    assert measured == pytest.approx((whole[1] - whole[0]) / 2, rel=0.01)


def test_an_op_shows_its_edges_and_why_it_waited(show, trace):
    query = """select o.*, blocker_id from op_wait join op o on o.id = op_id
        where cause = 'event' and duration_ns > 15000 and step = 0"""
    op = weir_json("sql", trace, query)[0]
    page = show(trace)
    page.press("]")
    page.click(point_of(page, "op", op["id"]))
    details = page.text("#details")
    for text in [
        f"kernel, id {op['id']}",
        f"GPU 0 stream {op['stream']}",
        f"{op['grid_x']} × 1 × 1",
        "waited for an op on another stream",
        "layer",
        op["name"],
    ]:
        assert text in details
    edges = rows(trace, "select src, dst from edge where ?1 in (src, dst) order by 2, 1", op["id"])
    links = page.evaluate("timeline.links.map(({ from, to }) => [from.id, to.id])")
    assert [tuple(link) for link in links] == [(op["call_id"], op["id"]), *edges]
    page.press("b")
    assert selection_of(page) == ["op", op["blocker_id"]]
    page.evaluate(
        "[...document.querySelectorAll('aside .link')].find((a) => a.innerText == 'layer').click()"
    )
    assert "48 ops" in page.text("#details")
    page.press("Escape")
    assert page.evaluate("document.querySelector('aside').hidden")


def test_an_op_and_a_gap_show_their_stacks(show, tmp_path):
    profile = Profile()
    for _ in profile.steps(3):
        profile.add("python_function", "data.py(3): <b>load", profile.now, 900)
        profile.now += 900
        profile.add("python_function", "train.py(7): step", profile.now, 4)
        profile.kernel("gemm", 500)
    page = show(profile.save(tmp_path / "profile.json"))
    page.click(point_of(page, "op", 1))
    assert "step at train.py:7" in page.text("#details")
    gap = page.evaluate("timeline.panes[0].trace.segment.duration_ns.lastIndexOf(900000)")
    page.click(point_of(page, "segment", gap))
    assert "<b>load at data.py:3" in page.text("#details")


@pytest.mark.parametrize("nonsense", ["", "#step=99&from=5&to=1&select=0.op.99999"])
def test_a_reload_keeps_the_view_and_the_selection(show, trace, nonsense):
    page = show(trace)
    expected = (None, view_of(page))
    page.press("]", "]")
    page.evaluate("timeline.select({ pane: timeline.panes[0], kind: 'op', id: 60 })")
    page.evaluate("timeline.zoomIn()")
    page.settle()
    page.evaluate("new Promise((done) => setTimeout(done, 2 * ADDRESS_DELAY_MS))")
    if nonsense:
        page.evaluate(f"history.replaceState(null, '', '{nonsense}')")
    else:
        expected = (["op", 60], view_of(page))
    page.reload_timeline()
    assert selection_of(page) == expected[0]
    assert view_of(page) == pytest.approx(expected[1], abs=(expected[1][1] - expected[1][0]) / 200)


def test_the_keyboard_moves_the_selection(show, trace):
    page = show(trace)
    page.press("]")
    page.click(point_of(page, "op", 0))
    second = value(trace, "select min(id) from op where stream = 7 and id > 0")
    page.press("ArrowLeft", "ArrowRight", "f")
    assert selection_of(page) == ["op", second]
    start, end = view_of(page)
    duration = value(trace, "select duration_ns from op where id = ?", second)
    assert duration / (end - start) == pytest.approx(0.3)
    for kind in ["call", "annotation", "annotation", "segment", "turn", "turn"]:
        page.press("ArrowUp")
        assert selection_of(page)[0] == kind


def test_search_visits_every_match_in_both_traces(show, trace):
    page = show(trace, trace)
    page.press("/", *"htod")
    assert page.text("#found") == "10 matches"
    copies = [row for (row,) in rows(trace, "select id from op where kind = 'copy'")]
    expected = [[pane, row] for row in copies for pane in [0, 1]]
    place = "[timeline.panes.indexOf(timeline.selection.pane), timeline.selection.id]"
    for wanted in [*expected, expected[0]]:
        page.press("Enter")
        assert page.evaluate(place) == wanted
    for wanted in reversed(expected):
        page.press("N", modifiers=SHIFT)
        assert page.evaluate(place) == wanted
    page.press("Escape", "]", "/", *"htod")
    other = value(trace, "select min(id) from op where duration_ns > 35000")
    assert colour_at(page, point_of(page, "op", 0))[3] == 255
    assert 0 < colour_at(page, point_of(page, "op", other))[3] < 128
    page.press("?", "Enter")
    assert page.text("#found") == "0 matches"


def test_two_traces_share_an_axis_and_line_up_at_a_step(show, trace, tmp_path):
    slow = synthetic(tmp_path / "slow", 400)
    stretch = "start_ns = 2 * start_ns + 7e9, duration_ns = 2 * duration_ns"
    for table in ["op", "call", "annotation", "step"]:
        edit(slow, f"update stored_{table} set {stretch}")
    page = show(trace, slow, height=500)
    above, below = (point_of(page, "op", 241, pane) for pane in [0, 1])
    zero = page.evaluate("timeline.axis.x(0)")
    assert below[0] - zero == pytest.approx(2 * (above[0] - zero)) and above[1] < below[1] < 500
    page.press("]", "]")
    assert page.text("#step") == "step 1"
    starts = "timeline.panes.map((pane) => pane.interval({ kind: 'op', id: 241 })[0])"
    assert page.evaluate(starts) == [0, 0]
    page.press(*"]" * 5)  # past the second trace's last step
    assert page.text("#step") == "step 4"
    assert page.evaluate("timeline.panes[1].extent()[1]") < view_of(page)[0]


def test_overlapping_ops_get_their_own_tracks(show, tmp_path):
    path = synthetic(tmp_path / "t")
    edit(path, "update stored_op set duration_ns = 1000000 where id = 0")
    page = show(path)
    second = value(path, "select min(id) from op where stream = 7 and id > 0")
    assert point_of(page, "op", second)[1] == point_of(page, "op", 0)[1] + 18


def job_import(folder, ranks, late, named=True, without=None):
    """All ranks compute for 500 us, and the `late` ones for 300 more, before a transfer of 200."""
    job = Job(ranks, named=named, jitter=0)
    for _ in range(3):
        for rank in range(ranks):
            job.compute(rank, 800 if rank in late else 500)
        job.collective(range(ranks), 200)
    files = [path for path in job.save(folder / "job").iterdir() if path.stem != f"rank{without}"]
    weir("import", *files, "-o", folder / "job.sqlite")
    return folder / "job.sqlite"


def first_collective(trace, rank):
    query = "select id, duration_ns from op where collective_id not null and rank = ? order by id"
    return rows(trace, query, rank)[0]


def labels_of(page):
    return page.evaluate("timeline.panes[0].rows.map((row) => row.label)")


def facts_of(page):
    return page.evaluate("""Object.fromEntries([...details.querySelectorAll("dt")].map(
        (name) => [name.innerText, name.nextSibling.innerText]))""")


def test_64_ranks_fit_and_a_collective_shows_who_came_last(show, tmp_path):
    path = job_import(tmp_path, 64, late=[41])
    page = show(path)
    assert labels_of(page)[-64:] == [f"▸ rank {rank}" for rank in range(64)]
    assert page.evaluate("document.querySelector('.content').getBoundingClientRect().bottom") <= 720
    (own, duration_ns), (last, _) = first_collective(path, 63), first_collective(path, 41)
    page.click(point_of(page, "op", own))
    assert selection_of(page) == ["op", own]
    facts = facts_of(page)
    assert [facts[name] for name in ["Ranks", "Came last", "Waiting", "Transfer", "+300 µs"]] == [
        *["64", "rank 41", "300 µs", f"{duration_ns // 1000 - 300} µs", "rank 41"]
    ]
    assert "Note" not in facts
    assert colour_at(page, point_of(page, "op", last), down=-1) == CRITICAL_RED
    assert colour_at(page, point_of(page, "op", own), down=-1) != CRITICAL_RED
    page.evaluate(
        "[...details.querySelectorAll('.link')].find((a) => a.innerText == 'rank 41').click()"
    )
    assert selection_of(page) == ["op", last] and facts_of(page)["Waiting"] == "0 ns"


@pytest.mark.parametrize(
    ("job", "last", "waiting", "note"),
    [
        ({"late": [1, 2]}, None, "300 µs", ""),
        ({"late": [2], "without": 3}, "rank 2 of those in the trace", None, "lacks some"),
        ({"late": [2], "named": False}, "rank 2", "300 µs", "a guess"),
    ],
)
def test_a_collective_claims_no_more_than_the_trace_shows(show, tmp_path, job, last, waiting, note):
    path = job_import(tmp_path, 4, **job)
    page = show(path)
    page.click(point_of(page, "op", first_collective(path, 0)[0]))
    facts = facts_of(page)
    assert (facts.get("Came last"), facts.get("Waiting")) == (last, waiting)
    assert note in facts["Note"] if note else "Note" not in facts


def test_ranks_unfold_by_a_click_a_key_or_a_search(show, tmp_path):
    path = job_import(tmp_path, 4, late=[2])
    page = show(path)

    def folded():
        return [int(label.split()[-1]) for label in labels_of(page) if label.startswith("▸")]

    label = [30, point_of(page, "op", first_collective(path, 1)[0])[1]]
    page.click(label)
    assert folded() == [0, 2, 3] and "GPU 0 stream 7" in labels_of(page)
    page.click(label)
    assert folded() == [0, 1, 2, 3]
    page.press("r")
    assert folded() == []
    page.press("r", "/", *"cudalaunch", "Enter")
    assert selection_of(page)[0] == "call" and len(folded()) == 3
    page.press("r", "r", "ArrowRight")  # folding hid the selection
    assert selection_of(page)[0] == "call" and len(folded()) == 3


def test_light_and_dark(show, trace):
    background = "getComputedStyle(document.body).backgroundColor"
    page = show(trace, theme="dark")
    page.press("]")
    dark = page.evaluate(background), colour_at(page, point_of(page, "op", 0))
    page.press("t")
    light = page.evaluate(background), colour_at(page, point_of(page, "op", 0))
    assert light[0] == "rgb(255, 255, 255)" != dark[0] and sum(light[1]) > sum(dark[1])


def test_names_stay_text(show, tmp_path):
    path = hostile(tmp_path / "<img src=x onerror=hacked=1>&amp;'\x1b")
    page = show(path)
    page.press("]")
    for name in HOSTILE_NAMES:
        row = value(path, "select min(id) from op where name = ?", name)
        page.evaluate(f"timeline.go({{ pane: timeline.panes[0], kind: 'op', id: {row} }})")
        page.mouse("Moved", point_of(page, "op", row))
        escaped = re.sub("[\0-\x1f\x9b\u202e]", lambda found: f"\\u{ord(found[0]):04x}", name)
        assert escaped in page.evaluate("details.textContent")
    page.evaluate("document.querySelector('section .link').click()")
    assert HOSTILE_NAMES[1] in page.text("#details")
    assert path.name[:-1] in page.evaluate("document.title")
    assert page.evaluate("!window.hacked && !document.images.length")


@pytest.mark.parametrize("category", ["user_annotation", "kernel"])
def test_a_profile_of_one_instant(show, tmp_path, category):
    event = {"ph": "X", "cat": category, "name": "only", "pid": 1, "tid": 7, "ts": 5, "dur": 0}
    profile = tmp_path / "p.json"
    profile.write_text(json.dumps([event | {"args": {"device": 1, "stream": 7}}]))
    page = show(profile)
    page.press(*"]wsad0?/only", "Enter", "f", "b", "ArrowDown", "ArrowRight")
    assert page.text("#details h2") == "only"


def test_the_plot_shows_each_setting_with_its_bounds(browser, tmp_path):
    path, page = hostile(tmp_path / "<img src=x>"), tmp_path / "plot.html"
    lists = ["--streams", "1,2,4", "--delay", "range:*</script>*=0,200us"]
    weir("sweep", path, *lists, "-o", page)
    runs = [setting["changed"] for setting in weir_json("sweep", path, *lists)["settings"][1:]]
    browser.open(page)
    charts = browser.evaluate("""[...document.querySelectorAll("svg")].map((svg) => {
      const all = (selector, of) => [...svg.querySelectorAll(selector)].map(of);
      const ticks = all(".grid", (line) => [line.y1.baseVal.value, +line.nextSibling.textContent]);
      const [[zero], [top, most]] = [ticks[0], ticks.at(-1)];
      const value = (y) => (most * (zero - y.baseVal.value)) / (zero - top);
      return {
        title: svg.previousElementSibling.textContent,
        places: all(".place", (text) => text.textContent),
        levels: all(".series line", (bar) => [bar.nextSibling.cy, bar.y1, bar.y2].map(value)),
      };
    })""")
    assert [(chart["title"], chart["places"]) for chart in charts] == [
        ("Steps a second against streams", ["1", "2", "4"]),
        ("Steps a second against the delay before range:*</script>*", ["0", "200us"]),
    ]
    for drawn, run in zip(charts[1]["levels"], runs, strict=True):
        level = [run[f"steps_per_s{end}"] for end in ["", "_low", "_high"]]
        assert drawn == pytest.approx(level, rel=0.005)
    assert charts[0]["levels"] == charts[1]["levels"][::2] + charts[1]["levels"][1::2]
    assert browser.text("h1") == path.name and HOSTILE_NAMES[1] in browser.text("p")


def test_the_plot_s_table_has_the_digits_of_slow_steps(trace, tmp_path):
    change, page = ["--delay", "host=10s"], tmp_path / "plot.html"
    [_, setting] = weir_json("sweep", trace, *change, "-o", page)["settings"]
    shown = re.findall(r"</code><td>([^<]*)", page.read_text())[-1]
    assert float(shown) == pytest.approx(setting["changed"]["steps_per_s"], rel=0.05)


def test_rows_that_do_not_fit_scroll(show, trace):
    page = show(trace, trace, height=360)
    page.press("]")
    last = value(trace, "select min(id) from op where stream = 25 and duration_ns > 30000")
    assert point_of(page, "op", last, pane=1)[1] > 360
    page.press("ArrowDown", "ArrowDown")
    page.click(point_of(page, "op", last, pane=1))
    assert selection_of(page) == ["op", last]


def test_kernels_that_would_look_alike_are_told_apart(tmp_path):
    export = Nsight()
    export.kernel("void dense::gemm<float>(float*)", 7, 100_000, 109_000, 120_000)
    export.kernel("void sparse::gemm<float>(float*)", 7, 200_000, 209_000, 220_000)
    weir("view", export.save(tmp_path / "report.sqlite"), "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert re.findall(r'"gemm[^"]* \[(\w+)\]"', page) == ["dense", "sparse"]
