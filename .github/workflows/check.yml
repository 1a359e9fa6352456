name: check

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  # Every check. Ubuntu packages Chromium only as a snap, so this runs in Debian.
  everything:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
      - uses: actions/upload-artifact@v4
        with:
          name: site
          path: build/site/

  # check_fast runs the gpu tier if the runner has an adapter, and says so if it has none.
  platforms:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y mesa-vulkan-drivers
          echo GUST_REQUIRE_GPU=1 >> "$GITHUB_ENV"
      # Not from the lock file, whose slangpy has no wheel for older macOS.
      - run: pip install -e ".[test]"
      - run: nox -s check_fast
