#!/bin/sh
# Installs Windows builds of Python, CMake, Ninja and gpubuild's dependencies in .tools-wine, for
# tests/e2e/test_windows.py. It needs Wine, micromamba, and gpubuild installed in .venv.
set -eu
cd "$(dirname "$0")/.."
tools=$PWD/.tools-wine
packages=$tools/python/Lib/site-packages
export WINEPREFIX="$tools/prefix" WINEDEBUG=-all WINEDLLOVERRIDES="mscoree=;mshtml="

requirements=$(.venv/bin/python -c '
import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")')
version=$(cat .python-version)
fingerprint=$(echo "$tools $version $requirements" | cat - tools/setup_wine.sh | cksum)

if [ "$(cat "$tools/fingerprint" 2>/dev/null)" != "$fingerprint" ]; then
    rm -rf "$tools"
    micromamba create --yes --quiet --platform win-64 --prefix "$tools/python" \
        --channel conda-forge "python=$version"
    printf '%s\ncmake\ndistlib\nninja\n' "$requirements" >"$tools/requirements.txt"
    .venv/bin/pip install --quiet --target "$packages" --platform win_amd64 --only-binary :all: \
        --requirement "$tools/requirements.txt"
    wine wineboot --init
    wine winecfg -v win10
    # The launcher that pip would create on Windows. Under Wine, Python's streams must be pipes.
    : | wine "$tools/python/python.exe" -c "
import sys, distlib.scripts
distlib.scripts.ScriptMaker(None, sys.prefix + '/Scripts').make('gpubuild = gpubuild.cli:main')" \
        2>&1 | cat
    test -f "$tools/python/Scripts/gpubuild.exe"
    wineserver --wait
    echo "$fingerprint" >"$tools/fingerprint"
fi

# Links keep the Windows installation equal to the working tree.
ln -sfn "$PWD/gpubuild" "$packages/gpubuild"
ln -sfn "$PWD/plugins" "$packages/gpubuild_plugins"
ln -sfn "$PWD/configs" "$packages/gpubuild_configs"
rm -f "$packages"/gpubuild-*.dist-info
ln -s "$PWD"/.venv/lib/python*/site-packages/gpubuild-*.dist-info "$packages"
