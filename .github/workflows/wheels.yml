name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    # One abi3 wheel for each platform serves Python 3.10 and later.
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, features: "notices,cuda" }
          - { runner: ubuntu-24.04-arm, features: "notices,cuda" }
          - { runner: macos-15, features: notices }
          - { runner: macos-15-intel, features: notices }
          - { runner: windows-2025, features: "notices,cuda" }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --strip --features ${{ matrix.features }} --out dist
          manylinux: "2_28"
      - name: Run the main job from the wheel
        run: |
          python -m pip install dist/*.whl
          python -I scripts/check-wheel.py
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist

  install:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: rustup target add aarch64-unknown-linux-gnu
      - run: scripts/check-portable
      - run: scripts/check-install
