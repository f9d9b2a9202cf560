#!/bin/sh
# Installs everything that the tests need, and runs them. Arguments are passed to pytest.
set -eu
cd "$(dirname "$0")/.."

# Drivers that run our output without a GPU.
packages="libvulkan1 mesa-vulkan-drivers vulkan-validationlayers libegl1 libgles2 libgl1-mesa-dri"
# Compilers and libraries that plugins call, and the reference tools that tests compare with.
packages="$packages clang-15 intel-opencl-icd libspirv-cross-c-shared0 libmimalloc2.0"
packages="$packages glslc glslang-tools llvm-spirv-15 spirv-cross"
# Consumers of our output: build systems, host compilers, a browser and an editor.
packages="$packages git gcc g++ libc6-dev cmake ninja-build make chromium neovim"
command -v rustc >/dev/null || packages="$packages rustc-web"
# Wine runs the Windows build of Python.
packages="$packages wine wine64"
if command -v apt-get >/dev/null && ! dpkg -s $packages >/dev/null 2>&1; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        $packages
fi

# Debian's libshaderc does not load and its spirv-val is too old, so these come from conda-forge.
# So does seaweedfs, the S3 server for the remote cache's tests.
conda_pid=
conda=$(command -v micromamba || command -v mamba || command -v conda || true)
if [ -n "$conda" ] && [ ! -x .tools/bin/weed ]; then
    rm -rf .tools
    "$conda" create --yes --quiet --prefix "$PWD/.tools" --channel conda-forge \
        shaderc spirv-tools seaweedfs &
    conda_pid=$!
fi

sh tools/setup.sh --quiet --editable '.[dev]'
.venv/bin/python -m compileall -q gpubuild plugins  # the tests start gpubuild thousands of times
[ -z "$conda_pid" ] || wait "$conda_pid"
sh tools/fetch_dxc.sh
sh tools/setup_wine.sh
export GPUBUILD_DXC="$PWD/.tools-dxc/libdxcompiler.so"
export PATH="$PWD/.tools/bin:$PATH"
exec .venv/bin/pytest --numprocesses auto --dist worksteal "$@"
