name: Fake provider

on: [push, pull_request]

permissions:
  contents: read

jobs:
  demo:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: pip install -c constraints.txt .
      - name: A whole horizon, away from the checkout
        run: tabilet demo
        working-directory: ${{ runner.temp }}
      - name: The tests that need no engine
        run: ./install/bootstrap test -m 'not engine and not toolchains'
