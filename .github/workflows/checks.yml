name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # The targets that .ci/run calls. An Arm machine takes the place of its emulated one.
  make:
    name: make ${{ matrix.targets }} on ${{ matrix.system }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
        targets: [test, dist, test-extensions, test-torch]
        exclude:
          - { system: ubuntu-24.04-arm, targets: test-torch }
        include:
          - { system: ubuntu-24.04, targets: lint test-targets test-large-quick }
          - { system: ubuntu-24.04, targets: test-emulated test-ecosystem-quick }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          # Those that `make dist` installs the wheel on. The last one is `python3`.
          python-version: |
            3.15
            3.11
      - run: make ${{ matrix.targets }}
      - if: matrix.targets == 'dist' && matrix.system == 'ubuntu-24.04'
        uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
