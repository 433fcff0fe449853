# For a repository that keeps its fleet in the kustomization fleet/. A pull request gets a comment with what it would
# change, and merging it applies it. Copy this to .github/workflows/; docs/guides/use-github-actions.md has the rest.
name: fleet

on:
  pull_request:
    paths: [fleet/**]
  push:
    branches: [main]
    paths: [fleet/**]

permissions: {}

defaults:
  run:
    # Named, it has pipefail.
    shell: bash

# No script has an expression in it, so no title, branch or file can become code.
env:
  FLEETROLL_SERVER: ${{ vars.FLEETROLL_SERVER }}
  PACKAGE: ${{ vars.FLEETROLL_PACKAGE }}

jobs:
  diff:
    # A fork's pull request gets no secrets.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    permissions: { contents: read, pull-requests: write }
    concurrency:
      group: fleet-diff-${{ github.event.number }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: npm install --global "$PACKAGE"
      - name: Diff
        env:
          # A pull request can edit this file, so it gets only a viewer's token.
          FLEETROLL_TOKEN: ${{ secrets.FLEETROLL_VIEWER_TOKEN }}
        run: |
          status=0
          fleetroll diff -k fleet --prune --applyset fleet -o markdown \
            >"$RUNNER_TEMP/diff.md" 2>"$RUNNER_TEMP/diff.log" || status=$?
          cat "$RUNNER_TEMP/diff.log" >&2
          exit "$status"
      - name: Comment
        # After a failure too, so that the comment never shows an earlier commit's changes.
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
          MARKER: <!-- fleetroll diff -->
        run: |
          cd "$RUNNER_TEMP"
          [ -f diff.log ] || echo "The job failed before it could run fleetroll diff." >diff.log
          touch diff.md
          {
            echo "$MARKER"
            cat diff.md
            # Indented, errors and warnings are a block of code, whatever they hold.
            if [ -s diff.log ]; then printf '\nErrors and warnings:\n\n' && head -c 3000 diff.log | sed 's/^/    /'; fi
          } >comment.md
          issues="$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .id'
          id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field body=@comment.md
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --field body=@comment.md
          fi

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    permissions: { contents: read }
    # Allow this environment only to main. That keeps its secret from pull requests.
    environment: fleet-apply
    concurrency: fleet-apply
    steps:
      # The newest commit, so that a job which runs late or again does not bring older files back.
      - uses: actions/checkout@v5
        with: { ref: main, persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: npm install --global "$PACKAGE"
      - name: Apply
        env:
          FLEETROLL_TOKEN: ${{ secrets.FLEETROLL_ADMIN_TOKEN }}
        run: |
          commit=$(git log -1 --format='%h by %an: %s')
          fleetroll apply -k fleet --prune --applyset fleet --reason="${commit:0:500}"
