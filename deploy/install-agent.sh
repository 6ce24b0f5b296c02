#!/bin/sh
# Installs the agent with the CuPy that suits this machine, logs in, and schedules a daily run.
# It asks nothing, and running it again upgrades.
set -eu

usage() {
    cat >&2 <<'TEXT'
Usage: install-agent.sh URL [OPTION]... <token.txt      (or with GPUAGENT_TOKEN set)
  --source SOURCE     a checkout, wheel or git+https:// URL (default: the checkout of this script)
  --wheels FOLDER     install from this folder alone, without the internet
  --prefix FOLDER     where to install (default: /opt/gpuagent)
  --name NAME         the machine's name (default: its host name)
  --label KEY=VALUE   a label, such as room=B12; may be repeated
  --ca-file FILE      the PEM certificate of the lab's own CA
  --no-schedule       set up for the current user, with no timer; needs no root
The daily run keeps the proxy and driver variables, such as RUSTICL_ENABLE, that are set now: use sudo -E.
TEXT
    exit 2
}

fail() {
    echo "install-agent.sh: $*" >&2
    exit 1
}

here=$(cd "$(dirname "$0")" && pwd)
source=$here/.. wheels='' prefix=/opt/gpuagent name='' labels='' ca_file='' schedule=yes
units=${SYSTEMD_UNIT_FOLDER:-/etc/systemd/system}
case ${1:-} in http://* | https://*) server=$1 ;; *) usage ;; esac
shift
while [ $# -gt 0 ]; do
    if [ "$1" = --no-schedule ]; then
        schedule=''
        shift
        continue
    fi
    [ $# -ge 2 ] || usage
    case $1 in
    --source) source=$2 ;;
    --wheels) wheels=$(cd "$2" && pwd) ;;
    --prefix) prefix=$(realpath -m "$2") ;;
    --name) name=$2 ;;
    --label) labels=$(printf '%s\n%s' "$labels" "$2") ;;
    --ca-file) ca_file=$2 ;;
    *) usage ;;
    esac
    shift 2
done

# The token stays out of every command line, and out of the installers' environment.
token=${GPUAGENT_TOKEN:-}
unset GPUAGENT_TOKEN
[ -n "$token" ] || [ -t 0 ] || token=$(cat)
[ -n "$token" ] || fail "give the token on standard input or in GPUAGENT_TOKEN"
[ -z "$schedule" ] || [ "$(id -u)" = 0 ] || fail "run this as root, or pass --no-schedule and --prefix"
umask 022

# What decides whether the agent reaches the server and the cards.
kept='(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|CUDA_PATH|RUSTICL_[A-Z_]+|OCL_ICD_[A-Z_]+'
kept="$kept|HSA_OVERRIDE_GFX_VERSION|ROC_ENABLE_PRE_VEGA"
environment=$prefix/environment

# Adds those variables to the unit's file, quoted as both systemd and sh read it. Its other lines stay.
save_environment() (
    mkdir -p "$prefix"
    umask 077
    touch "$environment"
    variables=$(env | cut -d= -f1 | grep -Eix "$kept") || return 0
    for variable in $variables; do sed -i "/^$variable=/Id" "$environment"; done
    for variable in $variables; do
        printf '%s="%s"\n' "$variable" "$(printenv "$variable" | sed 's/["$`\\]/\\&/g')" >>"$environment"
        echo "The daily run keeps $variable, in $environment."
    done
)

if [ -n "$schedule" ]; then
    save_environment
    # An upgrade downloads through the saved proxy.
    set -a
    # shellcheck source=/dev/null
    . "$environment"
    set +a
fi

if [ -n "$wheels" ]; then
    set -- "$wheels"/gpuboard-*.whl
    if [ $# != 1 ] || [ ! -f "$1" ]; then fail "$wheels must hold exactly one gpuboard wheel"; fi
    source=$1
    # Both installers split this setting at spaces.
    links=file://$(printf %s "$wheels" | sed 's/%/%25/g; s/ /%20/g')
    export PIP_NO_INDEX=1 PIP_FIND_LINKS="$links" UV_OFFLINE=1 UV_FIND_LINKS="$links"
fi

is_new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 13))' 2>/dev/null; }

install_package() {
    # Python 3.13 comes first, because the CuPy for Kepler cards stops there.
    for python in "$prefix/venv/bin/python" python3.13 python3.15 python3.14 python3; do
        if is_new_enough "$python" && "$python" -c 'import ensurepip' 2>/dev/null; then
            is_new_enough "$prefix/venv/bin/python" || "$python" -m venv --clear "$prefix/venv"
            "$prefix/venv/bin/python" -m pip --version >/dev/null 2>&1 || break
            "$prefix/venv/bin/python" -m pip install --quiet --upgrade "$source"
            return
        fi
    done
    command -v uv >/dev/null || fail "install Python 3.13+ with its venv module, or uv, which fetches one"
    # By default uv keeps its Pythons in root's home, which the agent's user cannot read.
    export UV_PYTHON_INSTALL_DIR="$prefix/python"
    is_new_enough "$prefix/venv/bin/python" || uv venv --quiet --python 3.13 "$prefix/venv" --clear
    # Offline, uv would still choose versions from an index that it remembers.
    uv pip install --quiet ${wheels:+--no-index} --python "$prefix/venv" --reinstall-package gpuboard "$source"
}

agent() {
    if [ -n "$schedule" ]; then
        # With the unit's variables and no others. On a command line, every user could read them.
        # shellcheck disable=SC2016
        env -i PATH="$PATH" sh -ac '. "$0" && cd / && exec "$@"' "$environment" \
            runuser -u gpuagent -- env HOME=/var/lib/gpuagent "$prefix/venv/bin/gpuagent" "$@"
    else
        "$prefix/venv/bin/gpuagent" "$@"
    fi
}

install_package
# Whatever is still wrong after this is reported by the last line of this script.
"$prefix/venv/bin/gpuagent" doctor --install-cupy >/dev/null || true

if [ -n "$schedule" ]; then
    id gpuagent >/dev/null 2>&1 || useradd --system --create-home --home-dir /var/lib/gpuagent gpuagent
    for group in video render; do
        if getent group "$group" >/dev/null; then usermod --append --groups "$group" gpuagent; fi
    done
fi

set -- login "$server"
if [ -n "$ca_file" ]; then
    install -m 644 "$ca_file" "$prefix/ca.pem"
    set -- "$@" --ca-file "$prefix/ca.pem"
fi
printf %s "$token" | agent "$@"

set -- configure
[ -z "$name" ] || set -- "$@" --name "$name"
while IFS= read -r label; do
    [ -z "$label" ] || set -- "$@" --label "$label"
done <<LABELS
$labels
LABELS
agent "$@"

if [ -n "$schedule" ]; then
    sed "s|/opt/gpuagent|$prefix|" "$here/gpuagent.service" >"$units/gpuagent.service"
    install -m 644 "$here/gpuagent.timer" "$units/gpuagent.timer"
    systemctl daemon-reload
    systemctl enable --now gpuagent.timer
fi
agent doctor
