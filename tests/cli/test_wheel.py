"""The wheel that WEIR_WHEEL names, installed as a user would. `./dev wheel` runs these."""

import os
import re
import sys
import zipfile

import pytest
from harness import FORMAT_1, ROOT, run, value

WHEEL = os.environ.get("WEIR_WHEEL")
GLIBC = r"ld-linux.*|lib(c|m|dl|rt|pthread)\.so\.\d+"

pytestmark = pytest.mark.skipif(not WHEEL, reason="needs WEIR_WHEEL, as under ./dev wheel")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel") / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    run(*pip, "install", "--no-compile", WHEEL, "pytest", timeout=900)
    return folder


def bare(environment, *command, **options):
    """Runs a command outside the checkout, with none of this process's variables."""
    return run("env", "-i", f"PATH={environment}/bin", *command, cwd=environment.parent, **options)


def test_the_command_has_the_version_of_the_wheel(environment):
    name, version, *_, platform = os.path.basename(WHEEL).split("-")
    assert name == "weir_cuda" and platform.startswith("manylinux")
    assert bare(environment, "weir", "--version").stdout == f"weir {version}\n"


def test_the_package_answers(environment):
    script = """import sys, weir
trace = weir.open(sys.argv[1])
print(len(trace.sql("op_wait")), trace.simulate(streams=1)["engine"])"""
    ops = value(FORMAT_1, "select count(*) from op")
    assert bare(environment, "python", "-c", script, FORMAT_1).stdout == f"{ops} simulate\n"


def test_pytest_finds_the_plugin(environment):
    """The test's own process loads it in another way, which must raise no warning."""
    test = "import pytest\n@pytest.mark.weir\ndef test_nothing(): pass\n"
    (environment.parent / "test_it.py").write_text(test)
    options = ["-Werror", "--strict-markers", "test_it.py"]
    assert (
        "could not search" in bare(environment, "pytest", "--weir-races", *options, status=1).stdout
    )
    child = ["-p", "weir.pytest_plugin.child", "--weir-file=test_it.py"]
    bare(environment, "pytest", *child, "--weir-test=test_it.py::test_nothing", *options)


def test_the_programs_need_only_glibc(environment):
    [package] = environment.glob("lib/*/site-packages/weir")
    for program in [package / "bin" / "weir", *package.glob("lib/weir/*")]:
        needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", program).stdout)
        assert needed and all(re.fullmatch(GLIBC, name) for name in needed), needed


def test_it_has_its_types_and_notices():
    with zipfile.ZipFile(WHEEL) as wheel:
        [notice] = (name for name in wheel.namelist() if name.endswith("/NOTICE"))
        assert wheel.read(notice) == (ROOT / "NOTICE").read_bytes()
        assert "weir/py.typed" in wheel.namelist()
