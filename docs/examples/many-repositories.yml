name: Tabilet in many repositories

on:
  workflow_dispatch:
    inputs:
      request:
        description: What should be done in each?
        type: string
        required: true

permissions:
  contents: write
  pull-requests: write

jobs:
  horizon:
    strategy:
      fail-fast: false
      max-parallel: 4
      matrix:
        name: [billing, search, website]
    uses: ./.github/workflows/horizon.yml
    with:
      request: ${{ inputs.request }}
      repository: ${{ github.repository_owner }}/${{ matrix.name }}
      label: ${{ matrix.name }}
    secrets:
      LLM_API_KEY: ${{ secrets.LLM_API_KEY }}
      CHECKOUT_TOKEN: ${{ secrets.CHECKOUT_TOKEN }}
