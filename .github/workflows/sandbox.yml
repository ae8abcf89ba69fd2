# Runs the sandbox's tests on the two systems whose sandboxes differ most from plain bubblewrap.
name: sandbox

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sandbox:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, ubuntu-24.04]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Install bubblewrap, with the AppArmor profile that bide advises
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y bubblewrap apparmor-profiles git-crypt git-lfs
          sudo apparmor_parser -r /usr/share/apparmor/extra-profiles/bwrap-userns-restrict
      - name: Install git-crypt
        if: runner.os == 'macOS'
        run: brew install git-crypt git-lfs
      - run: make .venv/dev agents
      - name: Test the sandbox
        run: >-
          .venv/bin/pytest -n 3 -rfEs tests/sandbox
          tests/agents/test_sandboxed.py tests/agents/test_logins.py tests/agents/test_set_up.py
