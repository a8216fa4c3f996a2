name: wheel

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [.github/workflows/wheel.yml, cmake/**, CMakeLists.txt, pyproject.toml, tools/wheel.sh]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {architecture: x86_64, runner: ubuntu-24.04}
          - {architecture: aarch64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    # A wheel needs its build's glibc and its toolkit's major version of the driver, so both are the
    # oldest that weir builds with.
    container: nvidia/cuda:12.8.1-devel-ubuntu22.04
    timeout-minutes: 45
    env:
      CUDA_HOME: /usr/local/cuda
    steps:
      - uses: actions/checkout@v4
      - run: ./dev wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.architecture }}
          path: build-wheel/dist/*.whl
          if-no-files-found: error
