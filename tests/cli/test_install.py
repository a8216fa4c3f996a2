"""What is installed and packaged works from anywhere."""

import re
import shutil

import pytest
from harness import BUILD, FORMAT_1, ROOT, WEIR, commands, options, run
from recorder import FAKE
from scenes import SCENES, check_edges


def needs(*programs):
    if not all(map(shutil.which, programs)):
        pytest.skip(f"needs {' and '.join(programs)}")


def package(generator, folder):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, cwd=folder)
    [made] = folder.glob("weir*")
    return made


def installed(folder):
    needs("cmake")
    run("cmake", "--install", BUILD, "--prefix", folder / "prefix")
    return folder / "prefix"


def tarball(folder):
    needs("cpack")
    (folder / "unpacked").mkdir()
    run("tar", "xf", package("TGZ", folder), "-C", folder / "unpacked")
    [prefix] = (folder / "unpacked").iterdir()
    return prefix


def deb(folder):
    needs("cpack", "dpkg-shlibdeps", "file")
    made = package("DEB", folder)
    assert "libsqlite3-0" in run("dpkg-deb", "--field", made, "Depends").stdout
    run("dpkg-deb", "--extract", made, folder / "unpacked")
    return folder / "unpacked" / "usr"


@pytest.mark.parametrize("unpack", [installed, tarball, deb])
def test_weir_works_after_a_move(tmp_path, unpack):
    prefix = unpack(tmp_path).rename(tmp_path / "déplacé: ici")
    link = tmp_path / "link"
    link.symlink_to(prefix / "bin" / "weir")
    assert (prefix / "share/man/man1/weir.1").exists()
    assert (prefix / "share/bash-completion/completions/weir").exists()
    run(link, "simulate", FORMAT_1, "--streams", 1, "-o", "folded", cwd=tmp_path)
    run(link, "view", "folded", "-o", "folded.html", cwd=tmp_path)
    if SCENES.exists():
        script = f'echo "$CUDA_INJECTION64_PATH"; {SCENES} edges'
        done = run(link, "record", "--keep-overhead", "sh", "-c", script, cwd=tmp_path, env=FAKE)
        assert done.stdout.startswith(str(prefix))
        check_edges(tmp_path / "weir.sqlite")


def completed(*words):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _weir "$1" "${COMP_WORDS[-1]}"; echo "${COMPREPLY[@]}" """
    return set(run("bash", "-c", script, ROOT / "share/weir.bash", WEIR, *words).stdout.split())


def test_the_man_page_and_the_completion_know_every_option():
    page = (BUILD / "weir.1").read_text().replace("\\-", "-")
    sections = dict(re.findall(r'^\.SH "WEIR (\w+)"\n(.*?)(?=^\.SH)', page, re.M | re.S))
    assert completed("") == {*commands(), "--help", "--version"}
    for command in commands():
        section, known = sections[command.upper()], options(command)
        assert set(re.findall(r"\.TP\n\\fB(?:-., )?(--[\w-]+)", section)) == known - {
            "--help",
            "--usage",
        }
        assert f".EX\nweir {command}" in section
        assert completed(command, "--") == known


def test_completion_leaves_files_and_other_programs_to_the_shell():
    assert completed("simulate", "trace", "--str") == {"--streams"}
    assert not completed("simulate", "tr")
    assert not completed("record", "--", "python", "--st")
