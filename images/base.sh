#!/bin/sh
# Makes tabilet-base:1, an image with sh, git and python3: kept if it is there, else pulled, else debootstrapped.
# TABILET_NO_PULL=1 skips the registry.
set -eu
image=tabilet-base:1
pulled=python:3.12-bookworm

if docker image inspect "$image" >/dev/null 2>&1; then
    echo "Image: $image is there."
    exit 0
fi
if [ -z "${TABILET_NO_PULL:-}" ]; then
    echo "Image: pulling $pulled."
    if $(command -v timeout >/dev/null && echo timeout 600) docker pull -q "$pulled"; then
        exec docker tag "$pulled" "$image"
    fi
fi
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "No image could be pulled, and building one takes root on Debian or Ubuntu. Run: sudo sh $0" >&2
    exit 17
fi

apt-get update -qq
command -v debootstrap >/dev/null || DEBIAN_FRONTEND=noninteractive apt-get install -qq debootstrap >/dev/null
# shellcheck source=/dev/null
. /etc/os-release
suite=${UBUNTU_CODENAME:-$VERSION_CODENAME}
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Codename: $suite" "Component: main" "Identifier: Packages" \
    "Origin: $([ -n "${UBUNTU_CODENAME:-}" ] && echo Ubuntu || echo Debian)" | head -n 1)
case $mirror in mirror+file:*) mirror=$(grep -v '^#' "${mirror#mirror+file:}" | head -n 1 | cut -f 1) ;; esac
root=$(mktemp -d /var/tmp/tabilet-base.XXXXXX)
trap 'rm -rf --one-file-system "$root" "$root.log"' EXIT
chmod 755 "$root"
echo "Image: building $image from apt's mirror for $suite. This takes about a minute."
debootstrap --variant=minbase --include=python3,git,ca-certificates "$suite" "$root" ${mirror:+"$mirror"} >"$root.log" 2>&1 ||
    { tail -n 20 "$root.log" >&2; exit 17; }
rm -f "$root"/var/cache/apt/archives/*.deb
tar -C "$root" -c . | docker import --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' - "$image"
