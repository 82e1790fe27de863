name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  SKFEDFS_STRICT: "1"
  MPLBACKEND: Agg
  OMP_NUM_THREADS: "1"
  OPENBLAS_NUM_THREADS: "1"
  FLWR_TELEMETRY_ENABLED: "0"
  FLWR_DISABLE_UPDATE_CHECK: "1"

jobs:
  # The tests that need the public data sets skip here.
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the last release's manual is run too
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -e ".[test]"
      - run: pytest -q -n 2 --dist loadgroup

  versions:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        include:
          - { dependencies: oldest, python: "3.11" }
          - { dependencies: newest, python: "3.13" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install uv
      - run: bash .ci/versions ${{ matrix.dependencies }}

  lint-and-manual:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -e ".[dev]"
      - run: ruff check . && ruff format --check . && mypy && lint-imports
      - run: sphinx-build -q -W --keep-going -b html docs docs/_build/html
