# The README's test command, on each system. With torch installed first, it tests `cifarkit run` too.
name: tests
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install torch, without which its tests would skip
        shell: bash
        run: |
          python -m venv .venv
          .venv/${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}/python -m pip install torch torchvision
      - if: runner.os != 'Windows'
        run: python3 -m venv .venv && .venv/bin/pip install -e ".[test]" && .venv/bin/pytest
      - if: runner.os == 'Windows'
        shell: cmd
        run: python -m venv .venv && .venv\Scripts\pip install -e ".[test]" && .venv\Scripts\pytest
      - name: Check that the C kernel was built, since its tests would skip
        shell: bash
        run: .venv/${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}/python -c "import cifarkit._batches.kernels._native"
