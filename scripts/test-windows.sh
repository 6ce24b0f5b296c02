#!/bin/bash
# Runs tests/windows on the built wheel, with Windows Python and Intel's OpenCL under Debian's Wine.
# It uses the oldest Python that the package allows, since `make test` uses a later one.
# Arguments go to pytest. Delete the cache folder to set everything up afresh.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/gpuboard/windows
user='张 三'
venv="C:\\users\\$user\\venv"
drive=$cache/prefix/drive_c
export WINEPREFIX=$cache/prefix WINEDEBUG=-all WINEPATH="$venv\\Scripts"
# No offers to install Mono or Gecko, no debugger's dialog, and Microsoft's C runtime before Wine's.
export WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe=;ucrtbase=n,b'

windows() {
    # This locale gives code page 1252. Under Wine 8, Python cannot start with a Unix file as its output.
    USER=$user LC_ALL=C.UTF-8 /usr/lib/wine/wine64 "$@" </dev/null 2>&1 | cat
}

# Unlike pip, uv chooses dependencies for the system that it is told of.
install_for_windows() {
    .venv/bin/uv pip install --quiet --python .venv --python-platform x86_64-pc-windows-msvc --python-version 3.13 \
        --only-binary :all: --link-mode copy --target "$@"
}

create_prefix() {
    command -v micromamba >/dev/null || {
        echo "Please install micromamba, which fetches Windows Python from conda-forge." >&2
        exit 1
    }
    echo "Setting up Windows Python in $cache"
    rm -rf "$WINEPREFIX"
    windows wineboot --init
    windows winecfg -v win10

    # Wheels built from Rust import ProcessPrng, which Wine 8 lacks. This library forwards it to RtlGenRandom.
    printf '%s\n' 'LIBRARY bcryptprimitives.dll' EXPORTS 'ProcessPrng = advapi32.SystemFunction036' >"$cache/random.def"
    ld -m i386pep --shared --entry 0 --output "$drive/windows/system32/bcryptprimitives.dll" "$cache/random.def"

    micromamba create --quiet --yes --platform win-64 --prefix "$drive/Python" --channel conda-forge python=3.13 ucrt
    # Its queries abort under Wine 8, and the platform module does without it.
    rm "$drive/Python/DLLs/_wmi.pyd"
    # Wine 8 lacks this call too, and shutil does without it.
    echo 'import _winapi; del _winapi.CopyFile2' >"$drive/Python/Lib/sitecustomize.py"
    windows 'C:\Python\python.exe' -m venv "$venv"

    install_for_windows "$drive/Intel" intel-opencl-rt intel-cmplr-lib-rt
    windows reg add 'HKLM\SOFTWARE\Khronos\OpenCL\Vendors' /f /v 'C:\Intel\Library\bin\intelocl64.dll' /t REG_DWORD /d 0
    touch "$WINEPREFIX/complete"
}

if [ ! -x /usr/lib/wine/wine64 ] || ! command -v ld >/dev/null; then
    install='apt-get update -qq && apt-get install -y -qq --no-install-recommends wine wine64 binutils'
    if [ "$(id -u)" = 0 ]; then sh -c "$install"; else sudo sh -c "$install"; fi
fi
mkdir -p "$cache"
[ -e "$WINEPREFIX/complete" ] || create_prefix

install_for_windows "$drive/users/$user/venv/Lib/site-packages" --constraint constraints.txt \
    --requirements pyproject.toml --extra server pytest pytest-timeout
work=$drive/work
rm -rf "$work"
.venv/bin/uv build --quiet --python .venv --wheel --out-dir "$work"
cp -r --parents tests/windows deploy pyproject.toml "$work"
# On drive C:, since from Z: the agent would see Linux's files.
cd "$work"
# Windows' own pip writes the real gpuagent.exe and gpuboard.exe.
windows python -m pip install --quiet --no-index --no-deps --force-reinstall ./*.whl
windows python -m pytest tests/windows "$@" | sed -u '/Read access denied for device/d'
