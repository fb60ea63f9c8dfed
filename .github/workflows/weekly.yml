# What takes too long for each push.
name: Weekly

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.name }}
    runs-on: ubuntu-latest
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: Every test on the engine
            command: TABILET_TEST_ALL_ON_ENGINE=1 ./install/bootstrap test
          - name: The toolchains
            command: ./install/bootstrap test -m toolchains
          - name: Every step of the crash matrix
            command: TABILET_CRASH_STRIDE=1 ./install/bootstrap test tests/controller/test_crash_matrix.py
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # the upgrade tests run released versions
          persist-credentials: false
      - run: ${{ matrix.command }}
