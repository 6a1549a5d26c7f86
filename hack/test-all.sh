#!/usr/bin/env bash
# Runs the named make targets one after another, and ends with a table of their results.
# A target that has passed on this commit is not run again. Work that is not committed counts as a commit of its own.
set -euo pipefail
cd "$(git rev-parse --show-toplevel)"

commit=$(git rev-parse --short HEAD)
if [[ -n $(git status --porcelain) ]]; then
  changes=$({ git diff --binary HEAD; git ls-files -z --others --exclude-standard | xargs -0r cksum; } | cksum)
  commit+=-dirty-${changes%% *}
fi
results=.sandbox/test-all/$commit
mkdir -p "$results"

hasPassed() { grep -qs '^passed' "$results/$1"; }

for suite in "$@"; do
  hasPassed "$suite" && continue
  echo "==> make $suite" >&2
  began=$SECONDS result=passed
  make --no-print-directory "$suite" 2>&1 | tee "$results/$suite.log" || result=FAILED
  echo "$result $((SECONDS - began))" >"$results/$suite"
done

status=0
row() { printf '%-14s %-7s %7s  %s\n' "$@"; }
row SUITE RESULT TIME COMMIT
for suite in "$@"; do
  read -r result seconds <"$results/$suite"
  row "$suite" "$result" "$((seconds / 60))m$((seconds % 60))s" "$commit"
  hasPassed "$suite" || status=1
done
echo "The logs are in $results"
exit "$status"
