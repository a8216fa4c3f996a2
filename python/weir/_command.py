"""Runs the `weir` command, and turns what it prints into values, warnings and exceptions.

Nothing here knows a command's options or the keys of its answer, so the two cannot drift apart.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

StrPath: TypeAlias = str | os.PathLike[str]
Value: TypeAlias = int | float | StrPath
Option: TypeAlias = bool | Value | Iterable[Value] | Mapping[str, Value | Iterable[Value]] | None
"""The value of a keyword that stands for an option of the command."""


class Error(Exception):
    """The command failed. The text is its own message."""


class InputError(Error, ValueError):
    """An option, a query or a file is wrong."""

    status = 2


class MissingError(Error, RuntimeError):
    """This machine lacks something: a GPU, a library or memory."""

    status = 3


class WeirWarning(UserWarning):
    """A warning of the command."""


class Answer(dict[str, Any]):
    """A command's JSON, which prints as the text of the same run."""

    def __init__(self, data: Mapping[str, Any], text: str, status: int) -> None:
        super().__init__(data)
        self.text = text
        self.status = status

    @property
    def passed(self) -> bool:
        """False for a race, a failed verification, or a regression that is not ruled out."""
        return self.status == 0

    def __repr__(self) -> str:
        return self.text.rstrip()


def program() -> str:
    """The C program. In an editable installation, it lies in the package's second folder."""
    if named := os.environ.get("WEIR_PROGRAM"):
        return named
    for folder in import_module("weir").__path__:
        if (bundled := Path(folder, "bin", "weir")).exists():
            return str(bundled)
    raise MissingError("this package lacks the weir command: install it, or set WEIR_PROGRAM")


def _value_word(value: Value | Iterable[Value]) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, Iterable):
        return ",".join(map(_value_word, value))
    return str(value)


def option_words(options: Mapping[str, Option]) -> Iterator[str]:
    """`streams=[1, 2], graph=True, delay={"host": "1ms"}` as on a command line."""
    for keyword, value in options.items():
        option = "--" + keyword.rstrip("_").replace("_", "-")
        if value is True:
            yield option
        elif isinstance(value, Mapping):
            yield from (f"{option}={key}={_value_word(each)}" for key, each in value.items())
        elif value is not None and value is not False:
            yield f"{option}={_value_word(value)}"


def execute(
    words: Sequence[str],
    *,
    stdin: str = "",
    env: Mapping[str, str] = {},
    cwd: StrPath | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs the command with the further variables `env`, and leaves the outcome to the caller."""
    try:
        process = subprocess.Popen(
            [program(), *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, **env},
            cwd=cwd,
        )
    except OSError as error:
        raise MissingError(f"cannot start weir: {error}") from None
    with process:
        try:
            stdout, stderr = process.communicate(stdin)
        except BaseException:
            process.terminate()  # SIGKILL would leave its temporary files behind
            process.communicate()
            raise
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def _warn(text: str) -> None:
    """Warns at the line that called into this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == "weir":
        frame, level = frame.f_back, level + 1
    warnings.warn(text, WeirWarning, stacklevel=level)


def _messages(stderr: str) -> list[str]:
    """Each message starts with the command's name, and may have several lines."""
    without_usage = re.sub(r"(?ms)^Try `weir .*", "", stderr)
    parts = re.split(r"(?m)^weir(?: \w+)?: ", without_usage)
    return [part.strip() for part in parts if part.strip()]


def run(
    words: Sequence[str],
    *,
    stdin: str = "",
    env: Mapping[str, str] = {},
    cwd: StrPath | None = None,
) -> subprocess.CompletedProcess[str]:
    """As `execute`, but raises the command's error and issues its warnings."""
    done = execute(words, stdin=stdin, env=env, cwd=cwd)
    notices = []
    for message in _messages(done.stderr):
        if message.startswith("warning: "):
            _warn(message.removeprefix("warning: "))
        else:
            notices.append(message)
    # Progress and notes come first, and an error comes last.
    reason = notices[-1] if notices else f"weir ended with status {done.returncode}"
    for kind in (InputError, MissingError):
        if done.returncode == kind.status:
            raise kind(reason)
    if done.returncode < 0:
        raise Error("\n".join([f"weir was ended: {signal.strsignal(-done.returncode)}", *notices]))
    if done.returncode and not done.stdout:
        raise Error(reason)
    for notice in notices:
        print(f"weir: {notice}", file=sys.stderr)
    return done


def ask(command: str, words: Sequence[str], *, cwd: StrPath | None = None) -> Answer:
    """Runs a command that has both a text and a JSON form."""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8", errors="replace") as text:
        done = run([command, "--json", *words], env={"WEIR_TEXT": text.name}, cwd=cwd)
        return Answer(json.loads(done.stdout), text.read(), done.returncode)
