#!/usr/bin/env bash
# Builds the static binary that the archives and the images hold. GOOS and GOARCH choose the platform.
#
#   hack/static.sh VERSION FILE
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The version is also the chart's and the images' tag, and has to suit both.
if [[ ! $1 =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]]; then
	echo "VERSION is '$1'; write one such as 1.2.3 or 1.2.3-rc.1, without a v" >&2
	exit 2
fi
CGO_ENABLED=0 go build -race=false -trimpath -ldflags="-s -w -X hawser.dev/hawser/internal/cli.release=$1" -o "$2" ./cmd/hawser
