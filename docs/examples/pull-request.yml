name: Performance gate
on: pull_request
permissions:
  contents: read
  pull-requests: write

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
      # Status 2 means that nothing could be compared. The last step judges the others.
      - run: perfkit compare HEAD^ HEAD --json --markdown >gate.json || [ $? != 2 ]
      - run: jq -r '"<!-- perfkit -->\n" + .markdown' gate.json | tee comment.md >>"$GITHUB_STEP_SUMMARY"
      - name: Keep one comment up to date
        if: github.event.pull_request.head.repo.full_name == github.repository # a fork may not write
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: |
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.type == "Bot" and (.body | startswith("<!-- perfkit -->"))) | .id'
          id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent -X PATCH "$issues/comments/$id" -F body=@comment.md
          else
            gh api --silent "$issues/$NUMBER/comments" -F body=@comment.md
          fi
      - name: Fail on a regression, or if something may be more than 10% slower
        run: python -c 'import json; gate = json.load(open("gate.json")); exit(gate["verdict"] == "regression" or (gate["bound"] or 2) > 1.10)'
