#!/usr/bin/env bash
# Fails when `make generate` changes anything. It compares the tree before and after, not with
# HEAD, so it also works amid uncommitted edits.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git init --quiet --bare "$scratch"
scratch_git() { git --git-dir="$scratch" --work-tree=. "$@"; }
snapshot() { scratch_git add --all && scratch_git write-tree; }

before=$(snapshot)
make --no-print-directory generate
after=$(snapshot)
if ! scratch_git --no-pager diff --exit-code "$before" "$after"; then
	echo "Generated files were stale. They are up to date now: commit them." >&2
	exit 1
fi
