"""What is installed and packaged works from anywhere."""

import re
import shutil

import pytest
from fake_gpu import FOLDER as FAKE_FOLDER
from harness import BUILD, FORMAT_1, ROOT, WEIR, commands, options, run
from recorder import FAKE
from scenes import SCENES, TOY, check_edges

SANITIZER = "libsanitizer-public.so"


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
    assert "Yann Collet" in (prefix / "share/doc/weir/NOTICE").read_text()
    run(link, "simulate", FORMAT_1, "--streams", 1, "-o", "folded", cwd=tmp_path)
    run(link, "view", "folded", "-o", "folded.html", cwd=tmp_path)
    if SCENES.exists():
        script = f'echo "$CUDA_INJECTION64_PATH"; {SCENES} edges'
        done = run(link, "record", "--keep-overhead", "sh", "-c", script, cwd=tmp_path, env=FAKE)
        assert done.stdout.startswith(str(prefix))
        check_edges(tmp_path / "weir.sqlite")


@pytest.mark.skipif(not SCENES.exists(), reason="needs a CUDA toolkit")
@pytest.mark.parametrize(
    ("cupti", "sanitizer"),
    [
        ("cu13/lib/libcupti.so.13", "cu13/compute-sanitizer"),
        ("cu13/lib/libcupti.so.13", "cu13/lib"),
        ("cuda_cupti/lib/libcupti.so.12", "cuda_sanitizer_api/lib"),
    ],
)
def test_only_the_wheels_weir_takes_nvidias_wheels_beside_it(tmp_path, cupti, sanitizer):
    prefix, driver = installed(tmp_path), tmp_path / "driver"
    libraries = [tmp_path / "nvidia" / name for name in (cupti, f"{sanitizer}/{SANITIZER}")]
    libraries.append(driver / "libcuda.so.1")
    for library in libraries:
        library.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(FAKE_FOLDER / "libcuda.so.1", libraries[0])
    for library in libraries[1:]:
        library.hardlink_to(libraries[0])

    def used():
        """Which of the two a recording and a search for footprints load."""
        bare = ["env", "-i", f"LD_LIBRARY_PATH={driver}", "LD_DEBUG=files", prefix / "bin/weir"]
        options = {"cwd": tmp_path, "status": None}
        chosen = run(*bare, "record", "/bin/sh", "-c", "echo $WEIR_CUPTI", **options).stdout
        loaded = run(*bare, "footprints", trace, "-o", "copy.sqlite", **options).stderr
        return [chosen.strip() == str(libraries[0]), str(libraries[1]) in loaded]

    trace = tmp_path / "toy.sqlite"
    run(WEIR, "record", "--keep-overhead", "--capture", "-o", trace, TOY, "totals", 8, env=FAKE)
    assert used() == [False, False]
    (prefix / "__init__.py").touch()
    assert used() == [True, True]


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
