#!/usr/bin/env bash
# Puts providers into a filesystem mirror, as --plugin-dir takes it, and prints the mirror's path.
#
#   hack/providers.sh openstack aws
#   HAWSER_PROVIDERS=dist/providers GOOS=linux GOARCH=arm64 hack/providers.sh openstack
#
# The OpenStack provider is built from source, as a static binary. The AWS provider comes from
# conda-forge, or else from its makers through `tofu providers mirror`.
set -euo pipefail

readonly openstack=3.4.0 aws=6.46.0

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=$(dirname "$("$here/tools.sh" --bin)")
mirror=${HAWSER_PROVIDERS:-$cache/providers}
platform=$(go env GOOS)_$(go env GOARCH)
mkdir -p "$mirror" "$cache"
mirror=$(cd "$mirror" && pwd)
work=$(mktemp -d "$cache/providers.XXXXXX")
trap 'rm -rf "$work"' EXIT

build_openstack() {
	# `go install` refuses GOBIN when it cross-compiles, so the binary is found under a GOPATH of its own.
	GOMODCACHE=$(go env GOMODCACHE) GOPATH=$work GOBIN='' CGO_ENABLED=0 go install -trimpath -ldflags='-s -w' \
		"github.com/terraform-provider-openstack/terraform-provider-openstack/v3@v$openstack"
}

build_aws() {
	local conda
	if conda=$(type -p micromamba || type -p mamba || type -p conda); then
		"$conda" create --yes --prefix "$work/conda" --override-channels --channel conda-forge "terraform-provider-aws=$aws"
		return
	fi
	printf 'terraform {\n required_providers {\n aws = { source = "hashicorp/aws", version = "%s" }\n }\n}\n' "$aws" >"$work/main.tf"
	"$("$here/tools.sh" tofu)" -chdir="$work" providers mirror -platform="$platform" zips
	unzip -q "$(find "$work/zips" -name '*.zip')" -d "$work/unpacked"
}

# provide NAMESPACE NAME VERSION. OpenTofu and Terraform each look under the name of their own registry.
provide() {
	local path=$1/$2/$3/$platform/terraform-provider-$2_v$3
	local first=$mirror/registry.opentofu.org/$path second=$mirror/registry.terraform.io/$path
	if [[ ! -x $first ]]; then
		echo "providers: installing $2 $3; this takes a few minutes, once" >&2
		"build_$2" >&2
		mkdir -p "${first%/*}"
		mv "$(find "$work" -type f -name "terraform-provider-$2*" -perm -u+x -print -quit)" "$first"
	fi
	mkdir -p "${second%/*}"
	[[ $second -ef $first ]] || ln -f "$first" "$second"
}

(($# > 0)) || set -- --help
for name in "$@"; do
	case $name in
	openstack) provide terraform-provider-openstack openstack "$openstack" ;;
	aws) provide hashicorp aws "$aws" ;;
	*)
		echo "usage: hack/providers.sh openstack|aws..." >&2
		exit 2
		;;
	esac
done
echo "$mirror"
