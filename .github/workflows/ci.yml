name: CI

on: [push, pull_request]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - run: cargo fmt --all --check
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: npm ci
      - if: runner.os == 'Linux'
        run: npm run lint
      - run: cargo test --locked
      # The runner's Chrome holds the sessions' own tabs, as a user's does. It ignores --load-extension,
      # so the person's browser is Playwright's build.
      - if: ${{ !cancelled() }}
        run: npx playwright-core install --no-shell chromium
      - if: ${{ !cancelled() }}
        run: cargo build --locked && npm test
