#!/bin/sh
# Installs the programs that the tests drive and pip cannot supply. Does nothing when all are present.
set -eu

have() { command -v "$1" >/dev/null 2>&1; }

missing=""
have initdb || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || missing="$missing postgresql"
have chromium || have chromium-browser || missing="$missing chromium"
docker compose version >/dev/null 2>&1 || have docker-compose || missing="$missing docker-compose"
[ -e /etc/OpenCL/vendors/pocl.icd ] || missing="$missing pocl-opencl-icd"
have ocloc || missing="$missing intel-opencl-icd"
for program in oclgrind openssl curl git; do
    have "$program" || missing="$missing $program"
done
[ -n "$missing" ] || exit 0

if ! have apt-get; then
    echo "The tests need these programs; please install them:$missing" >&2
    exit 1
fi

as_root=""
[ "$(id -u)" -eq 0 ] || as_root="sudo"
echo "Installing for the tests:$missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086  # $missing is a list of words.
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
