name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  dafny-4:
    name: Dafny 4, Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: pyproject.toml
      - uses: actions/setup-dotnet@v4
        with:
          dotnet-version: "8.0.x"
      - name: Set up as a user would
        run: tools/setup
      # Set-up falls back to Debian's 2.3 when `dotnet tool` fails, which must not pass for a run on 4.
      - name: Demand Dafny 4
        run: |
          .venv/bin/python -c '
          from severa.proof.toolchain import find_dafny
          dafny = find_dafny()
          assert dafny.version.startswith("4."), dafny'
      - name: Check and test
        run: .ci/run

  # Most of Dafny 4's known bugs, and the proofs that only it finds hard, cannot be seen with 2.3.
  proofs-on-dafny-4:
    name: Proofs on Dafny 4
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-dotnet@v4
        with:
          dotnet-version: "8.0.x"
      - run: tools/install
      - name: Demand Dafny 4
        run: .venv/bin/severa setup | grep '^Dafny 4\.'
      - name: Prove the examples and the library
        run: .venv/bin/severa verify programs contracts fallbacks severa/domains --format github
      - name: Look for wrong programs that are proved
        run: .venv/bin/python tools/fuzz_verifier.py --minutes 10 --seed "${GITHUB_RUN_NUMBER}00000"
