"""What holds for every command."""

import re
import shutil
import socket
import subprocess

import pytest
from harness import FORMAT_1, WEIR, commands, run, value, weir


def test_version():
    assert re.fullmatch(r"weir \d+\.\d+\.\d+\n", weir("--version").stdout)


def test_no_command_is_bad_usage():
    done = weir(status=2)
    assert "Usage" in done.stderr and not done.stdout


def test_an_unknown_command_stays_text():
    assert "no command '\\x1b[2Jnothing'" in weir("\x1b[2Jnothing", status=2).stderr


def test_a_message_is_one_write_so_that_processes_can_share_stderr():
    reader, writer = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with reader, writer:
        subprocess.run([WEIR, "report", "missing"], stderr=writer, check=False)
        assert re.fullmatch(rb"weir: .*missing.*\n", reader.recv(4096))


def test_each_command_has_help_with_an_example_and_refuses_unknown_options():
    for command in commands():
        assert f"weir {command}" in weir(command, "--help").stdout.split("Example")[1]
        assert weir(command, "-h").stdout == weir(command, "--help").stdout
        assert not weir(command, "--no-such-option", status=2).stdout
        assert f"did you mean '{command}'" in weir(command + "x", status=2).stderr


def test_each_command_suggests_the_option_that_was_meant():
    for command in commands():
        option = re.search(r"^ +(?:-\w, )?(--[\w-]+)", weir(command, "--help").stdout, re.M)[1]
        mistyped = option[:2] + option[3] + option[2] + option[4:]
        assert f"did you mean '{option}'" in weir(command, mistyped, status=2).stderr


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("simulate missing --json -o x --stream=2 --queus=4", "--queues"),
        ("simulate missing --hlep", "--help"),
        ("simulate missing --step --jsno", None),
        ("simulate missing -o --jsno", None),
        ("simulate -- --jsno", None),
        ("record -o missing/x program --wiat", None),
        ("record -o missing/x --capture program --wiat", None),
        ("record -o missing/x --capture --stcks program", "--stacks"),
    ],
)
def test_only_options_are_taken_for_mistyped_ones(words, meant):
    suggested = re.findall("did you mean '(.*)'", weir(*words.split(), status=2).stderr)
    assert suggested == ([meant] if meant else [])


@pytest.mark.parametrize("command", ["import", "simulate", "view", "export --timeline-only"])
@pytest.mark.parametrize("source", [".", "-"])
def test_an_input_in_a_folder_or_behind_stdin_is_never_replaced(tmp_path, command, source):
    trace = tmp_path / "a.sqlite"
    shutil.copy(FORMAT_1, trace)
    with trace.open("rb") as stdin:
        done = weir(*command.split(), source, "-o", trace, stdin=stdin, cwd=tmp_path, status=2)
    assert "input too" in done.stderr and trace.read_bytes() == FORMAT_1.read_bytes()


def test_a_page_among_the_inputs_is_written_again(tmp_path):
    shutil.copy(FORMAT_1, tmp_path)
    for _ in range(2):
        weir("view", tmp_path, "-o", tmp_path / "page.html")


def test_with_stderr_closed_a_warning_does_not_land_in_the_output(tmp_path):
    shutil.copy(FORMAT_1, tmp_path)
    (tmp_path / "notes").write_text("no profile")
    run("sh", "-c", '"$0" import . -o out 2>&-', WEIR, cwd=tmp_path)
    assert value(tmp_path / "out", "select count(*) from op")


@pytest.mark.parametrize("steps", ["3", "all"])
def test_the_steps_of_a_capture_are_not_taken_for_the_program(tmp_path, steps):
    done = weir("record", "--capture", steps, "--", "true", cwd=tmp_path, status=2)
    assert f"write --capture={steps}" in done.stderr
