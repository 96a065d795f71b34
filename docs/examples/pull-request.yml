name: Performance gate
on: pull_request
permissions:
  contents: read

jobs:
  compare:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the merge that GitHub makes, and its parents
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -r requirements-bench.txt
      # Exit status 3 is inconclusive, which this gate lets through.
      - run: perfkit compare HEAD^ HEAD --markdown >>"$GITHUB_STEP_SUMMARY" || [ $? = 3 ]
