#!/usr/bin/env bash
# wheel.sh FOLDER [PIP OPTION...]: builds the wheel in FOLDER, gives it the oldest manylinux tag that
# auditwheel finds it to meet, and tests it in a new environment. The result is in FOLDER/dist.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
mkdir -p "$1"
cd "$1"
export PIP_DISABLE_PIP_VERSION_CHECK=1

rm -rf built dist
python3 -m venv tools
tools/bin/pip install -q -c "$root/tests/requirements.txt" 'pip>=23.1' auditwheel patchelf pytest
tools/bin/pip wheel -q --no-deps -w built -Cbuild-dir="$PWD/cmake" "${@:2}" "$root"
PATH=$PWD/tools/bin:$PATH auditwheel repair -w dist built/*.whl
WEIR_WHEEL=$(realpath dist/*.whl) tools/bin/pytest -q "$root/tests/cli/test_wheel.py"
