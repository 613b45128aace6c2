#!/usr/bin/env bash
# Builds images for this machine's architecture with buildah, from no base image. `make image` runs it.
#
#   hack/image.sh VERSION NAME small|tofu...
#
# CA_BUNDLE names the certificates to trust. The default is this machine's.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

version=$1 name=$2
shift 2
die() {
	echo "image: $*" >&2
	exit 1
}
[[ $(uname -s) == Linux ]] || die "buildah runs on Linux only"
buildah=$(hack/tools.sh buildah)
for file in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
	[[ -n ${CA_BUNDLE:-} || ! -s $file ]] || CA_BUNDLE=$file
done
[[ -s ${CA_BUNDLE:-} ]] || die "there is no CA bundle; install ca-certificates, or set CA_BUNDLE"

umask 022
work=$(mktemp -d) container=
trap 'rm -rf "$work"; [[ -z $container ]] || "$buildah" rm "$container" >/dev/null' EXIT

base=$work/base
mkdir -p "$base/usr/bin" "$base/etc/ssl/certs" "$base/usr/share/hawser"
mkdir -m 1777 "$base/tmp"
GOOS=linux GOARCH=$(go env GOHOSTARCH) hack/static.sh "$version" "$base/usr/bin/hawser"
install -m 644 "$CA_BUNDLE" "$base/etc/ssl/certs/ca-certificates.crt"
install -m 644 LICENSE "$base/usr/share/hawser/LICENSE"
echo 'hawser:x:65532:65532::/tmp:/sbin/nologin' >"$base/etc/passwd"
echo 'hawser:x:65532:' >"$base/etc/group"

# add_tofu fills a folder with OpenTofu and the OpenStack provider.
add_tofu() {
	local tofu mirror library registry provider=terraform-provider-openstack
	tofu=$(hack/tools.sh tofu)
	install -D -m 755 "$tofu" "$1/usr/bin/tofu"
	# Its makers' release is static. Other builds need libraries, or just the loader that their header names.
	for library in $(ldd "$tofu" 2>/dev/null | grep -o '/[^ ]*') $(head -c 8192 "$tofu" | LC_ALL=C grep -ao '/lib[a-z0-9/]*/ld-[a-z0-9._-]*'); do
		install -D -m 755 "$library" "$1$library"
	done
	mirror=$(GOFLAGS='' hack/providers.sh openstack)
	registry=$1/usr/share/hawser/providers/registry.opentofu.org
	mkdir -p "$registry"
	cp -R "$mirror/registry.opentofu.org/$provider" "$registry"
	chmod -R a+rX "$1"
}

for flavour in "$@"; do
	container=$("$buildah" from scratch)
	"$buildah" add --quiet --chown 0:0 "$container" "$base" /
	case $flavour in
	small) tag=$name:$version ;;
	tofu)
		tag=$name:$version-tofu
		add_tofu "$work/tofu"
		"$buildah" add --quiet --chown 0:0 "$container" "$work/tofu" /
		# The C library's resolver would need files that the image lacks.
		"$buildah" config --env GODEBUG=netdns=go "$container"
		;;
	*) die "unknown flavour '$flavour'; there are small and tofu" ;;
	esac
	"$buildah" config --user 65532:65532 --env PATH=/usr/bin --env HOME=/tmp --entrypoint '["/usr/bin/hawser"]' --cmd run \
		--label org.opencontainers.image.title=hawser --label "org.opencontainers.image.version=$version" "$container"
	"$buildah" commit --quiet --rm "$container" "$tag" >/dev/null
	container=
	echo "$tag"
done
