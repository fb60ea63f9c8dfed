name: Tabilet horizon

on:
  workflow_dispatch:
    inputs:
      request:
        description: What should be done?
        type: string
        required: true
  workflow_call:
    inputs:
      request:
        type: string
        required: true
      repository:
        type: string
        required: true
      label:
        description: Keeps the artifacts of a matrix apart
        type: string
        required: true
    secrets:
      LLM_API_KEY:
        required: true
      CHECKOUT_TOKEN:
        required: false

permissions:
  contents: read

env:
  TABILET_SOURCE: ${{ vars.TABILET_SOURCE }}
  LLM_PROVIDER: ${{ vars.LLM_PROVIDER }}
  LLM_MODEL: ${{ vars.LLM_MODEL }}

defaults:
  run:
    shell: bash
    working-directory: project

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      base: ${{ steps.plan.outputs.base }}
      digest: ${{ steps.plan.outputs.digest }}
    steps:
      - uses: actions/checkout@v5
        with:
          repository: ${{ inputs.repository || github.repository }}
          token: ${{ secrets.CHECKOUT_TOKEN || github.token }}
          path: project
          fetch-depth: 0
          persist-credentials: false
      - name: Prepare
        run: |
          pipx install "$TABILET_SOURCE"
          git switch -C tabilet-work
          git config user.name Tabilet
          git config user.email tabilet@example.invalid
          mkdir ../plan
          tabilet setup --yes
      - name: Plan
        id: plan
        env:
          LLM_API_KEY: ${{ secrets.LLM_API_KEY }}
          REQUEST: ${{ inputs.request }}
        run: |
          trap 'sed "s/^/    /" ../plan/proposal.txt >> "$GITHUB_STEP_SUMMARY"' EXIT
          tabilet plan --request "$REQUEST" --limit max_total_tokens=5000000 \
            --out ../plan/plan.json --json > ../plan/events.jsonl 2> ../plan/proposal.txt
          docker save -o ../plan/image.tar "$(jq -r .plan.image ../plan/plan.json)"
          echo "base=$(git rev-parse HEAD)" >> "$GITHUB_OUTPUT"
          echo "digest=$(tail -n 1 ../plan/events.jsonl | jq -r .digest)" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: plan-${{ inputs.label || 'here' }}
          path: plan

  run:
    needs: plan
    runs-on: ubuntu-latest
    environment: tabilet
    permissions:
      contents: write
      pull-requests: write
    env:
      BASE: ${{ needs.plan.outputs.base }}
    steps:
      - uses: actions/checkout@v5
        with:
          repository: ${{ inputs.repository || github.repository }}
          token: ${{ secrets.CHECKOUT_TOKEN || github.token }}
          ref: ${{ needs.plan.outputs.base }}
          path: project
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: plan-${{ inputs.label || 'here' }}
          path: plan
      - name: Prepare
        run: |
          pipx install "$TABILET_SOURCE"
          git switch -C tabilet-work
          git config user.name Tabilet
          git config user.email tabilet@example.invalid
          mkdir ../result
          docker load -i ../plan/image.tar
      - name: Run
        env:
          LLM_API_KEY: ${{ secrets.LLM_API_KEY }}
          DIGEST: ${{ needs.plan.outputs.digest }}
        run: tabilet run --plan ../plan/plan.json --approve "$DIGEST" --json > ../result/events.jsonl 2> ../result/progress.txt
      - name: Open the pull request
        env:
          GH_TOKEN: ${{ secrets.CHECKOUT_TOKEN || github.token }}
        run: |
          gh auth setup-git
          digest=$(tabilet deliver --pr 2>&1 < /dev/null | sed -n 's/^Digest: //p' | tail -n 1) || true
          tabilet deliver --pr --approve "$digest" >> ../result/progress.txt 2>&1
      - name: Export
        if: always()
        run: |
          tail -n 40 ../result/progress.txt | sed 's/^/    /' >> "$GITHUB_STEP_SUMMARY"
          if [ "$(git rev-parse HEAD)" != "$BASE" ]; then
            git bundle create ../result/commits.bundle tabilet-work --glob='refs/tabilet/*' "^$BASE"
            tabilet report --out ../result/report.html
          fi
          # Only a horizon that is still open can be exported.
          tabilet export --out ../result/horizon.tabilet > /dev/null 2>&1 || true
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: result-${{ inputs.label || 'here' }}
          path: result
