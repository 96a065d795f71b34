name: Nightly benchmarks
on: {schedule: [cron: "17 2 * * *"], workflow_dispatch: {}}
permissions: {contents: write, pages: write, id-token: write}
jobs:
  nightly:
    runs-on: ubuntu-latest
    environment: github-pages
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - uses: OWNER/perfkit@main
        with:
          data-branch: perfkit-data
          args: --pytest tests/benchmarks --build "pip install .[test]" --budget 1h
          pages: true
        env:
          PERFKIT_NOTIFY: ${{ secrets.PERFKIT_NOTIFY }}
