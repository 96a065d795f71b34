name: Nightly benchmarks
on:
  schedule:
    - cron: "0 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: perfkit-nightly

jobs:
  nightly:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # bisecting needs the history
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -r requirements-bench.txt
      - uses: actions/cache/restore@v4
        with:
          path: |
            .asv/results
            .asv/results.perfkit
          key: perfkit-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: perfkit-
      - run: perfkit nightly --budget 1h
        env:
          PERFKIT_NOTIFY: ${{ secrets.PERFKIT_NOTIFY }}
      # A regression fails the step above, and that night's results must be kept too.
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: |
            .asv/results
            .asv/results.perfkit
          key: perfkit-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: reports
