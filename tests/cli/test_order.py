"""weir races on programs that order their streams by other means than events.

Each program prints how often its reader got the new value, which tests the rule against the driver.
"""

import fake_gpu
import pytest
from harness import anomalies, rows, weir, weir_json
from scenes import TOY

pytestmark = fake_gpu.needed

ORDERED = TOY.with_name("ordered")
SETTINGS = {"FAKE_CUDA_GPUS": "2", "FAKE_CUDA_CALLBACKS": "prompt"}


def check(recorder, *words, env=None):
    """What the program printed, and the answer of weir races."""
    options = "--keep-overhead --capture=all"
    done = recorder.record(
        ORDERED, *words, options=options, env=SETTINGS | (env or {}), status=None
    )
    if "usage: ordered" in done.stderr:
        pytest.skip("needs a newer CUDA toolkit")
    assert done.returncode == 0, done.stderr
    env = recorder.env | SETTINGS
    return done.stdout, weir_json("races", recorder.trace, "--no-replay", env=env, status=None)


def doubts(answer):
    return {race["doubt"] for race in answer["races"] + answer["possible"]}


@pytest.mark.parametrize(
    "scene", ["graph", "memset", "peer", "context", "host", "value", "batch", "launch-event"]
)
def test_order_that_cuda_keeps_gives_no_alarm(recorder, scene):
    printed, answer = check(recorder, scene)
    assert printed == "2 of 2\n"
    assert not doubts(answer)
    assert "unmodelled_call" not in anomalies(recorder.trace) or scene == "batch"
    assert not [wait for wait in answer["needless_waits"] if wait["name"].startswith("weir")]


@pytest.mark.parametrize("scene", ["graph", "memset", "peer", "launch-event", "prefetch"])
def test_the_same_without_that_order_is_a_certain_race(recorder, scene):
    assert doubts(check(recorder, scene, "racy")[1]) == {None}


@pytest.mark.parametrize("scene", ["context", "new-attribute"])
def test_so_is_one_across_a_wait_for_another_gpu_or_a_known_attribute(fake, scene):
    assert doubts(check(fake, scene, "racy")[1]) == {None}


@pytest.mark.parametrize("scene", ["host", "value", "batch"])
def test_a_race_across_a_signal_that_nobody_waits_for_is_possible(recorder, scene):
    assert doubts(check(recorder, scene, "racy")[1]) == {"unmodelled"}


def check_uncertain(recorder, answer):
    assert doubts(answer) == {"unmodelled"}
    assert anomalies(recorder.trace) == {"unmodelled_call": 2}


def test_a_prefetch_is_counted_and_makes_races_uncertain(recorder):
    check_uncertain(recorder, check(recorder, "prefetch")[1])


def test_so_do_an_unknown_function_and_an_unknown_attribute(fake):
    check_uncertain(fake, check(fake, "prefetch", env={"FAKE_CUPTI": "newer"})[1])
    assert rows(fake.trace, "select 1 from call where name = 'cudaUnheardOf'")
    check_uncertain(fake, check(fake, "new-attribute")[1])


@pytest.mark.parametrize("scene", ["graph", "host"])
def test_the_newer_forms_of_captures_and_host_functions_are_known(fake, scene):
    assert not doubts(check(fake, scene, env={"FAKE_CUPTI": "newer"})[1])
    assert set(anomalies(fake.trace)) <= {"host_function"}


@pytest.mark.parametrize("scene", ["graph", "memset", "host", "launch-event"])
def test_the_order_is_an_edge_and_a_replay_keeps_it(recorder, scene):
    check(recorder, scene)
    query = """select count(*) from edge join op a on a.id = src join op b on b.id = dst
               join call c on c.id = a.call_id join call d on d.id = b.call_id
               where c.stream != d.stream and a.step = b.step and b.direction = 'DtoD'"""
    assert rows(recorder.trace, query) >= [(2,)]
    weir("replay", recorder.trace, "--verify", "--rounds", 1, env=recorder.env | SETTINGS)
