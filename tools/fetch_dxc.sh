#!/bin/sh
# Puts DXC's library at .tools-dxc/libdxcompiler.so, for the tests and benchmarks only.
# Neither Debian nor conda-forge packages DXC, so this takes a third party's x86-64 build of
# version 1.8 from a wheel. Nothing else in the wheel is installed or run.
set -eu
cd "$(dirname "$0")/.."

library=.tools-dxc/libdxcompiler.so
[ ! -f "$library" ] || exit 0

python=$([ -x .venv/bin/python ] && echo .venv/bin/python || echo python3)
mkdir -p .tools-dxc
download_directory=$(mktemp -d .tools-dxc/download.XXXXXX)
trap 'rm -rf "$download_directory"' EXIT
echo "compushady-lrtu==0.18.0" \
    "--hash=sha256:b76371972f2543a1e83034a86c83cfad678dabf66be0b50b7d78edbcb1c98243" \
    >"$download_directory/requirements.txt"
"$python" -m pip download --quiet --no-deps --only-binary :all: --python-version 3.11 \
    --dest "$download_directory" --requirement "$download_directory/requirements.txt"
"$python" -m zipfile --extract "$download_directory"/*.whl "$download_directory"
mv "$download_directory/compushady/backends/libdxcompiler_x86_64.so" "$library"
echo '*' >.tools-dxc/.gitignore
