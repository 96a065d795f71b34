name: Nightly benchmarks
on: {schedule: [cron: "17 2 * * *"], workflow_dispatch: {}}
permissions: {contents: write}
jobs:
  nightly:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/perfkit@main
        with:
          data-branch: perfkit-data
          args: --budget 1h
