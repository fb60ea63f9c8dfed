name: Continue a Tabilet horizon

on:
  workflow_dispatch:
    inputs:
      run:
        description: The ID of the run that paused
        type: string
        required: true
      limit:
        description: A limit to raise, such as max_total_tokens=9000000
        type: string

permissions:
  actions: read
  contents: write
  pull-requests: write

defaults:
  run:
    shell: bash
    working-directory: project

jobs:
  resume:
    runs-on: ubuntu-latest
    # Its reviewers approve the import, the higher limit and the pull request.
    environment: tabilet
    env:
      TABILET_SOURCE: ${{ vars.TABILET_SOURCE }}
      LLM_PROVIDER: ${{ vars.LLM_PROVIDER }}
      LLM_MODEL: ${{ vars.LLM_MODEL }}
    steps:
      - uses: actions/checkout@v5
        with:
          path: project
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          run-id: ${{ inputs.run }}
          github-token: ${{ github.token }}
      - name: Resume
        env:
          LLM_API_KEY: ${{ secrets.LLM_API_KEY }}
          LIMIT: ${{ inputs.limit }}
        run: |
          approved() { tabilet "$@" --approve "$(tabilet "$@" 2>&1 < /dev/null | sed -n 's/^Digest: //p' | tail -n 1)"; }
          pipx install "$TABILET_SOURCE"
          git switch -C tabilet-work "$(jq -r .plan.base ../plan-here/plan.json)"
          git config user.name Tabilet
          git config user.email tabilet@example.invalid
          docker load -i ../plan-here/image.tar
          exec > ../progress.txt 2>&1
          approved import --from ../result-here/horizon.tabilet
          approved extend-limit --limit max_runtime_seconds=2592000
          [ -z "$LIMIT" ] || approved extend-limit --limit "$LIMIT"
          tabilet resume
      - name: Open the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          digest=$(tabilet deliver --pr 2>&1 < /dev/null | sed -n 's/^Digest: //p' | tail -n 1) || true
          tabilet deliver --pr --approve "$digest" >> ../progress.txt 2>&1
      - name: Report
        if: always()
        run: tail -n 60 ../progress.txt | sed 's/^/    /' >> "$GITHUB_STEP_SUMMARY"
