# As github-actions.yml, for a pipeline on AWS. Each job gets short-lived credentials by OIDC, so GitHub stores no
# secret. Copy this to .github/workflows/; docs/guides/use-github-actions.md has the rest.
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
  PACKAGE: ${{ vars.FLEETROLL_PACKAGE }}

jobs:
  diff:
    # A fork's pull request gets no OIDC token.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    permissions: { contents: read, id-token: write, pull-requests: write }
    concurrency:
      group: fleet-diff-${{ github.event.number }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: npm install --global "$PACKAGE"
      # A pull request can edit this file, so it gets only a viewer's role.
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.AWS_VIEWER_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
          role-session-name: github-${{ github.run_id }}
      - name: Diff
        env:
          FLEETROLL_SERVER: ${{ vars.FLEETROLL_VIEWER_URL }}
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
    permissions: { contents: read, id-token: write }
    # The admin's role trusts only this environment. Allow it only to main, which keeps pull requests out.
    environment: fleet-apply
    concurrency: fleet-apply
    steps:
      # The newest commit, so that a job which runs late or again does not bring older files back.
      - uses: actions/checkout@v5
        with: { ref: main, persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: npm install --global "$PACKAGE"
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.AWS_ADMIN_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
          role-session-name: github-${{ github.run_id }}
      - name: Apply
        env:
          FLEETROLL_SERVER: ${{ vars.FLEETROLL_ADMIN_URL }}
        run: |
          commit=$(git log -1 --format='%h by %an: %s')
          fleetroll apply -k fleet --prune --applyset fleet --reason="${commit:0:500}"
