#!/usr/bin/env bash
# Provides the programs that the build and the tests need, and prints the path of each.
#
#   hack/tools.sh etcd kube-apiserver
#   hack/tools.sh --bin     # the folder that links every program provided so far
#
# A suitable program on PATH wins. Otherwise it comes from conda-forge, through micromamba, mamba
# or conda, and failing that from its makers' release, checked against their published sum.
# promtool, docker-registry and haproxy come from Debian's packages instead. So does buildah, which only root can install.
# controller-gen, etcd and the programs of `make test-clients` are built from the modules in tools/.
# HAWSER_TOOLS moves the cache.
set -euo pipefail

readonly kubernetes=1.34.3 opentofu=1.11.5 terraform=1.15.5 helm=4.2.0
readonly golangci=2.12.2 prometheus=3.5.0 moto=5.1.22 awscli=2.36.47 shellcheck=0.11.0 ruff=0.16.9
readonly actionlint=1.7.12 syft=1.44.0 argocd=3.4.3

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
os=$(uname -s | tr '[:upper:]' '[:lower:]')
arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
if [[ $os == darwin ]]; then
	cache=${HAWSER_TOOLS:-$HOME/Library/Caches/hawser}
else
	cache=${HAWSER_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/hawser}
fi
held=

say() { echo "tools: $*" >&2; }
die() {
	say "$*"
	exit 1
}

# describe sets, for a program, the folder that holds it and the conda packages or Go module that supply it.
describe() {
	packages=() flags=() module=
	case $1 in
	kube-apiserver | kube-controller-manager | kube-scheduler | kubelet | kube-proxy)
		home=kubernetes-$kubernetes packages=("kubernetes-server=$kubernetes") ;;
	kubectl) home=kubectl-$kubernetes packages=("kubernetes-client=$kubernetes") ;;
	tofu) home=opentofu-$opentofu packages=("opentofu=$opentofu") ;;
	terraform) home=terraform-$terraform packages=("terraform=$terraform") ;;
	helm) home=helm-$helm packages=("kubernetes-helm=$helm") ;;
	golangci-lint) home=golangci-lint-$golangci packages=("golangci-lint=$golangci") ;;
	shellcheck) home=shellcheck-$shellcheck packages=("shellcheck=$shellcheck") ;;
	ruff) home=ruff-$ruff packages=("ruff=$ruff") ;;
	promtool) home=promtool ;; # conda-forge's prometheus lacks it.
	buildah | docker-registry | haproxy) home=$1 ;;
	actionlint) home=actionlint-$actionlint packages=("actionlint=$actionlint") ;;
	syft) home=syft-$syft packages=("syft=$syft") ;;
	moto_server) home=moto-$moto packages=("moto=$moto" flask flask-cors) ;;
	aws) home=awscli-$awscli packages=("awscli=$awscli") ;;
	argocd) home=argocd-$argocd packages=("argocd-cli=$argocd") ;;
	# These are large and do little work in a test, so they are compiled without optimisation.
	argo-rollouts | cert-manager | external-dns | pebble) module=$root/tools/$1 flags=('-gcflags=all=-N -l -dwarf=false' -ldflags=-w) ;;
	controller-gen) module=$root/tools ;;
	etcd) module=$root/tools/etcd ;;
	*) die "unknown program '$1'; hack/tools.sh lists the known ones" ;;
	esac
	[[ -z $module ]] || home=$1-$(cat "$module/go.mod" "$module"/*.go 2>/dev/null | cksum | cut -d' ' -f1 || true)
	home=$cache/$home
}

# suitable rejects versions that are known not to work.
suitable() {
	case $1 in
	controller-gen) return 1 ;; # Generated files carry its version, so only the pinned one will do.
	argo-rollouts | cert-manager | external-dns | pebble) return 1 ;; # The tests install the pinned version's definitions.
	etcd) [[ $("$2" --version) =~ Version:\ 3\.([6-9]|[1-9][0-9]) ]] ;; # Older ones cannot stream lists.
	kube-* | kubelet) [[ $("$2" --version) =~ v1\.(3[2-9]|[4-9][0-9]) ]] ;;
	kubectl) [[ $("$2" version --client) =~ v1\.(3[2-9]|[4-9][0-9]) ]] ;;
	aws) [[ $("$2" --version) =~ aws-cli/2\.(1[3-9]|[2-9][0-9]) ]] ;; # Older ones ignore AWS_ENDPOINT_URL, and would call AWS.
	moto_server) "$2" --help >/dev/null ;; # It is often installed without its server's dependencies.
	haproxy) [[ $("$2" -v) =~ version\ (2\.[6-9]|[3-9]\.) ]] ;; # Older ones cannot add servers.
	golangci-lint) [[ $("$2" version) =~ version\ v?2\.(1[2-9]|[2-9][0-9]) ]] ;;
	esac
}

on_path() {
	local candidate
	while read -r candidate; do
		if [[ $candidate != "$cache"/* ]] && suitable "$1" "$candidate" 2>/dev/null </dev/null; then
			echo "$candidate"
			return
		fi
	done < <(type -ap "$1")
	return 1
}

# lock serialises installs, since `go test ./...` asks from several packages at once.
lock() {
	local owner
	until ln -sn $$ "$home.lock" 2>/dev/null; do
		owner=$(readlink "$home.lock" || true)
		if [[ -n $owner ]] && ! kill -0 "$owner" 2>/dev/null; then
			rm -f "$home.lock"
		fi
		sleep 1
	done
	held=$home.lock
}
unlock() {
	[[ -z $held ]] || rm -f "$held"
	held=
}

from_source() {
	say "building $1 from source; this takes a few minutes, once"
	go build -C "$module" -race=false ${flags[@]+"${flags[@]}"} -o "$home/bin/$1" tool
}

from_conda() {
	local conda
	((${#packages[@]} > 0)) || return 1
	conda=$(type -p micromamba || type -p mamba || type -p conda) || return 1
	say "installing ${packages[*]} from conda-forge"
	rm -rf "$home"
	"$conda" create --yes --prefix "$home" --override-channels --channel conda-forge "${packages[@]}" || {
		rm -rf "$home"
		return 1
	}
}

# from_debian unpacks a program from the system's archive, which needs no root and starts no service.
from_debian() (
	[[ $1 == promtool || $1 == docker-registry || $1 == haproxy ]] && type -p apt-get >/dev/null || return 1
	say "unpacking $1 from the system's packages"
	rm -rf "$home"
	mkdir -p "$home/bin" "$home/apt/lists/partial" && cd "$home/apt" || return 1
	local apt=(apt-get -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
	"${apt[@]}" update || true # One unreachable source should not hide the others.
	if [[ $1 == haproxy ]]; then
		unpack_haproxy "${apt[@]}"
		return
	fi
	{ "${apt[@]}" download "$1" 2>/dev/null || "${apt[@]}" download "${1/promtool/prometheus}"; } &&
		dpkg-deb --extract ./*.deb . && mv "usr/bin/$1" "$home/bin/" && rm -rf "$home/apt"
)

# unpack_haproxy brings along the libraries that the system lacks. Its arguments are the apt-get to run.
unpack_haproxy() {
	local package
	mkdir -p archives/partial
	"$@" -o Debug::NoLocking=1 install --download-only --reinstall --yes --no-install-recommends haproxy || return 1
	for package in archives/*.deb; do
		dpkg-deb --extract "$package" "$home/root" || return 1
	done
	rm -rf "$home/apt"
	cat >"$home/bin/haproxy" <<-END
		#!/bin/sh
		LD_LIBRARY_PATH='$home/root/usr/lib/$(uname -m)-linux-gnu' exec '$home/root/usr/sbin/haproxy' "\$@"
	END
	chmod +x "$home/bin/haproxy"
}

# install_buildah changes the system, since buildah needs its libraries and its files in /etc.
install_buildah() {
	if [[ $(id -u) != 0 ]] || ! type -p apt-get >/dev/null; then
		die "buildah is not on PATH; install your system's package of that name"
	fi
	say "installing buildah from the system's packages"
	apt-get update || true # One unreachable source should not hide the others.
	DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends buildah
}

from_release() {
	local name=$1 url sums
	case $name in
	moto_server)
		say "installing moto $moto with pip"
		python3 -m venv "$home"
		"$home/bin/pip" install "moto[server]==$moto"
		return
		;;
	aws) die "aws is not on PATH; install version 2 of the AWS command line, or micromamba" ;;
	docker-registry | haproxy) die "$name is not on PATH; install your system's package of that name" ;;
	shellcheck | ruff | actionlint | syft | argocd) die "$name is not on PATH; install your system's package of that name, or micromamba" ;;
	kube*)
		[[ $os == linux || $name == kubectl ]] || die "$name is released for Linux only; install micromamba, or put it on PATH"
		url=https://dl.k8s.io/release/v$kubernetes/bin/$os/$arch/$name
		sums=$url.sha256
		;;
	tofu)
		url=https://github.com/opentofu/opentofu/releases/download/v$opentofu/tofu_${opentofu}_${os}_$arch.tar.gz
		sums=${url%/*}/tofu_${opentofu}_SHA256SUMS
		;;
	terraform)
		url=https://releases.hashicorp.com/terraform/$terraform/terraform_${terraform}_${os}_$arch.zip
		sums=${url%/*}/terraform_${terraform}_SHA256SUMS
		;;
	helm)
		url=https://get.helm.sh/helm-v$helm-$os-$arch.tar.gz
		sums=$url.sha256sum
		;;
	golangci-lint)
		url=https://github.com/golangci/golangci-lint/releases/download/v$golangci/golangci-lint-$golangci-$os-$arch.tar.gz
		sums=${url%/*}/golangci-lint-$golangci-checksums.txt
		;;
	promtool)
		url=https://github.com/prometheus/prometheus/releases/download/v$prometheus/prometheus-$prometheus.$os-$arch.tar.gz
		sums=${url%/*}/sha256sums.txt
		;;
	esac

	local work=$home/download file=${url##*/} want got
	rm -rf "$work"
	mkdir -p "$work" "$home/bin"
	say "downloading $url"
	curl --fail --location --progress-bar --output "$work/$file" "$url"
	# A sum file lists "sum name" lines, or holds a bare sum.
	want=$(curl --fail --location --silent --show-error "$sums" | awk -v f="$file" 'NF == 1 || $2 == f {print $1}')
	if type -p sha256sum >/dev/null; then
		got=$(sha256sum <"$work/$file")
	else
		got=$(shasum -a 256 <"$work/$file")
	fi
	[[ ${got%% *} == "$want" ]] || die "$file has the SHA-256 sum ${got%% *}, but its makers published '$want'"
	case $file in
	*.tar.gz) tar -xzf "$work/$file" -C "$work" ;;
	*.zip) unzip -q "$work/$file" -d "$work" ;;
	esac
	install -m 755 "$(find "$work" -type f -name "$name")" "$home/bin/$name"
	rm -rf "$work"
}

provide() {
	local name=$1 path
	describe "$name"
	[[ $name != buildah ]] || on_path buildah >/dev/null || install_buildah >&2
	if ! path=$(on_path "$name"); then
		path=$home/bin/$name
		# The marker tells a finished install from an interrupted one.
		if [[ ! -e $home/.complete || ! -x $path ]]; then
			lock
			if [[ ! -e $home/.complete || ! -x $path ]]; then
				if [[ -n $module ]]; then
					from_source "$name"
				elif ! from_conda && ! from_debian "$name"; then
					from_release "$name"
				fi >&2
				[[ -x $path ]] || die "the install left no $path"
				touch "$home/.complete"
			fi
			unlock
		fi
	fi
	[[ $(readlink "$cache/bin/$name") == "$path" ]] || ln -sfn "$path" "$cache/bin/$name"
	echo "$path"
}

(($# > 0)) || die "usage: hack/tools.sh --bin | PROGRAM..."
if [[ $1 == --bin ]]; then
	echo "$cache/bin"
	exit
fi
trap unlock EXIT
mkdir -p "$cache/bin"
for name in "$@"; do
	[[ $name != moto ]] || name=moto_server
	provide "$name"
done
