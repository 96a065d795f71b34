name: perfkit
description: Gate a pull request on its performance, or track a branch every night.

inputs:
  args:
    description: Options for `perfkit gate` or `perfkit nightly`, quoted as in a shell.
    default: ""
  data-branch:
    description: The branch that keeps the history. The nightly needs it; the gate reads its mutes.
    default: ""
  working-directory:
    description: The folder that holds asv.conf.json, or in which the command or pytest runs.
    default: .
  mode:
    description: "`gate` or `nightly`. By default, the gate on pull requests and in merge queues."
    default: ${{ (github.event.pull_request || github.event.merge_group) && 'gate' || 'nightly' }}
  new-data-branch:
    description: Whether to start the data branch if it is missing. By default, when run by hand.
    default: ${{ github.event_name == 'workflow_dispatch' }}
  pages:
    description: Whether the nightly publishes its report on GitHub Pages.
    default: "false"
  name:
    description: Names the comment and the report's artifact. Each job of a matrix needs its own.
    default: perfkit
  token:
    description: The token that writes the comment.
    default: ${{ github.token }}

outputs:
  status:
    description: perfkit's exit status.
    value: ${{ steps.run.outputs.status }}
  report:
    description: The folder of the nightly's report.
    value: ${{ steps.run.outputs.report }}

runs:
  using: composite
  steps:
    - name: Install perfkit
      id: install
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install"'

    - name: Fetch the history
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        DATA_BRANCH: ${{ inputs.data-branch }}
      run: '"$GITHUB_ACTION_PATH/action/fetch"'

    - name: Run perfkit
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PERFKIT: ${{ steps.install.outputs.perfkit }}
        MODE: ${{ inputs.mode }}
        ARGS: ${{ inputs.args }}
        DATA_BRANCH: ${{ inputs.data-branch }}
        NEW_DATA_BRANCH: ${{ inputs.new-data-branch }}
        TARGET: ${{ github.event.pull_request.base.ref || github.event.merge_group.base_ref }}
        QUEUED_AFTER: ${{ github.event.merge_group.base_sha }}
      run: '"$GITHUB_ACTION_PATH/action/run"'

    # A fork's token cannot write, so its pull request has only the job's summary.
    - name: Keep one comment up to date
      if: inputs.mode == 'gate' && github.event.pull_request.head.repo.full_name == github.repository
      continue-on-error: true
      shell: bash
      env:
        PERFKIT: ${{ steps.install.outputs.perfkit }}
        GITHUB_TOKEN: ${{ inputs.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        COMMENT: ${{ steps.run.outputs.comment }}
        NAME: ${{ inputs.name }}
      run: '"$PERFKIT" comment "$NUMBER" "$COMMENT" --name "$NAME"'

    - name: Keep the report with the run
      if: steps.run.outputs.report
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.name }}-report
        path: ${{ steps.run.outputs.report }}
        overwrite: true

    - name: Pack the report for Pages
      if: steps.run.outputs.report && inputs.pages == 'true'
      uses: actions/upload-pages-artifact@v5
      with:
        name: ${{ inputs.name }}-pages-${{ github.run_attempt }}
        path: ${{ steps.run.outputs.report }}

    - name: Publish the report
      if: steps.run.outputs.report && inputs.pages == 'true'
      uses: actions/deploy-pages@v5
      with:
        artifact_name: ${{ inputs.name }}-pages-${{ github.run_attempt }}

    # This comes last, so that a regression still gets its comment and its report.
    - name: End as perfkit did
      shell: bash
      env:
        STATUS: ${{ steps.run.outputs.status }}
      run: exit "$STATUS"
