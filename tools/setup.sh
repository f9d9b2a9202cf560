#!/bin/sh
# Creates .venv with the Python of .python-version, and installs gpubuild in it.
# Arguments replace the default arguments of `pip install`.
set -eu
cd "$(dirname "$0")/.."

version=$(cat .python-version)
is_required_python() {
    "$1" -c "import sys; sys.exit('%d.%d' % sys.version_info[:2] != '$version')" 2>/dev/null
}

if ! is_required_python .venv/bin/python; then
    conda=$(command -v micromamba || command -v mamba || command -v conda || true)
    if is_required_python "python$version"; then
        python="python$version"
    elif command -v uv >/dev/null; then
        uv python install --no-bin "$version"
        python=$(uv python find --system "$version")
    elif [ -n "$conda" ]; then
        python="$PWD/.tools-python/bin/python"
        [ -x "$python" ] || "$conda" create --yes --quiet --prefix "$PWD/.tools-python" \
            --channel conda-forge "python=$version"
    else
        echo "gpubuild needs Python $version. Install it, or uv or conda, and run this again." >&2
        exit 1
    fi
    "$python" -m venv --clear .venv
fi
[ $# -gt 0 ] || set -- --quiet .
.venv/bin/python -m pip install "$@"
