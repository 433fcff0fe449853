# For a repository that keeps its Upgrades, Plans and Clusters in fleet/. A pull request shows what it would do to the
# fleet, and merging it applies it. Copy this to .github/workflows/; docs/guides/use-github-actions.md has the rest.
name: fleet

on:
  pull_request:
    paths: [fleet/**]
  push:
    branches: [main]
    paths: [fleet/**]

permissions:
  contents: read

defaults:
  run:
    # Named, it has pipefail, so tee does not hide a blocker.
    shell: bash

env:
  FLEETROLL_SERVER: ${{ vars.FLEETROLL_SERVER }}
  PACKAGE: ${{ vars.FLEETROLL_PACKAGE }}

jobs:
  plan:
    # A fork's pull request gets no secrets.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    # plan needs an admin's token too, and a pull request can edit this file: have this environment require a review.
    environment: fleet-plan
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: npm install --global "$PACKAGE"
      - name: Plan
        env:
          FLEETROLL_TOKEN: ${{ secrets.FLEETROLL_TOKEN }}
        # Indented, it is a block of code in the summary, whatever it holds.
        run: fleetroll plan -f fleet/ --imported 2>&1 | sed 's/^/    /' | tee -a "$GITHUB_STEP_SUMMARY"

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    # Allow this environment only to main.
    environment: fleet-apply
    concurrency: fleet-apply
    steps:
      # The newest commit, so that a job which runs late or again does not bring older files back.
      - uses: actions/checkout@v5
        with: { ref: main }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: npm install --global "$PACKAGE"
      - name: Apply
        env:
          FLEETROLL_TOKEN: ${{ secrets.FLEETROLL_TOKEN }}
        run: fleetroll apply -f fleet/
