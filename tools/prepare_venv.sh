#!/usr/bin/env bash
# Creates .venv unless it exists, and says what to install if this machine cannot run the simulator.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
    echo "error: $*" >&2
    exit 1
}

holds() { "$1" -c "import sys; sys.exit(not ($2))" 2>/dev/null; }

# The versions for which PyBullet has wheels come first.
find_python() {
    local candidates=(python3.11 python3.10 python3) candidate
    [[ -z ${PYTHON:-} ]] || candidates=("$PYTHON")
    for candidate in "${candidates[@]}"; do
        if holds "$candidate" 'sys.version_info >= (3, 10)'; then
            echo "$candidate"
            return
        fi
    done
    fail "cubeplan needs Python 3.10 or newer (3.11 is best); tried: ${candidates[*]}." \
        "Install one, for example with 'conda create -n py311 -c conda-forge python=3.11'," \
        "and run: PYTHON=/path/to/python3.11 make"
}

python=.venv/bin/python
if ! "$python" -m pip --version >/dev/null 2>&1; then
    base_python=$(find_python)
    "$base_python" -c 'import ensurepip' 2>/dev/null ||
        fail "$base_python cannot create environments. On Debian or Ubuntu, run: sudo apt-get install ${base_python##*/}-venv"
    "$base_python" -m venv .venv
fi

if [[ $(uname) == Linux ]]; then
    for library in libgomp.so.1 libGL.so.1 libglib-2.0.so.0; do
        "$python" -c "import ctypes; ctypes.CDLL('$library')" 2>/dev/null ||
            fail "the simulator needs $library. On Debian or Ubuntu, run: sudo apt-get install libgomp1 libgl1 libglib2.0-0"
    done
fi

has_wheel="sys.version_info < (3, 12) and '$(uname -sm)' == 'Linux x86_64'"
if ! holds "$python" "$has_wheel" && ! "$python" -c 'import pybullet' 2>/dev/null; then
    headers=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
    command -v c++ >/dev/null && [[ -e $headers/Python.h ]] ||
        fail "PyBullet has no wheel for $("$python" -V) here, and compiling it needs a C++ compiler and Python's headers." \
            "On Debian or Ubuntu, run: sudo apt-get install build-essential python3-dev"
    echo "PyBullet has no wheel for $("$python" -V) here and will be compiled, which takes some minutes." >&2
fi
