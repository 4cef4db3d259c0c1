#!/usr/bin/env bash
# Runs the engine's and the compiler's quick tests on an emulated platform, from Debian or Ubuntu on x86-64.
#   run.sh windows|arm FOLDER [arguments for pytest]
# The first run installs the emulator with apt, and that platform's Python and packages into FOLDER.
set -euo pipefail
platform=$1
home=$(realpath -m "$2/$platform")
shift 2
cd "$(dirname "$0")/../.."
PYTHON=${PYTHON:-python3}  # this machine's, to run pip
VERSION=3.12

# need COMMAND PACKAGE...: install Debian's packages, unless the command is there.
need() {
  command -v "$1" >/dev/null && return
  local sudo; sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:2}" >/dev/null
}

# install_python CONDA_PLATFORM PACKAGE...: Python from conda-forge, again whenever that list changes.
install_python() {
  [ "$*" = "$(cat "$home/python.done" 2>/dev/null)" ] && return
  if ! command -v micromamba >/dev/null; then
    echo "This needs micromamba, to fetch Python for $1. Install it: https://mamba.readthedocs.io" >&2
    exit 1
  fi
  rm -rf "$home/python" "$home/python.done"
  micromamba create --quiet --yes --prefix "$home/python" --platform "$1" --override-channels \
    --channel conda-forge "python=$VERSION" "${@:2}"
  echo "$*" >"$home/python.done"
}

# install_packages PIP_ARGUMENT...: the package's dependencies and the tests', again whenever that list changes.
install_packages() {
  local wanted
  wanted=$("$PYTHON" -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], "pytest", "pandas", "scipy", sep="\n")')
  [ "$wanted $*" = "$(cat "$home/site.done" 2>/dev/null)" ] && return
  rm -rf "$home/site" "$home/site.done"
  "$PYTHON" -m pip install --quiet --no-compile --only-binary :all: --python-version $VERSION \
    --target "$home/site" --requirement <(echo "$wanted") "$@"
  echo "$wanted $*" >"$home/site.done"
}

case $platform in
windows)
  need wine wine wine64
  install_python win-64
  rm -f "$home/python/DLLs/_wmi.pyd"  # Wine 8 cannot run it, and Python does without
  install_packages --platform win_amd64 colorama tzdata  # pip leaves out what only Windows needs
  export WINEPREFIX=$home/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml="
  export WINEPATH=Z:$home/python/Library/bin PYTHONPATH=Z:$PWD\;Z:$home/site
  python=(wine "$home/python/python.exe")
  quick=(tests/engine tests/compiler tests/test_streams.py -k "not joblib")  # its pipes can hang under Wine 8
  ;;
arm)
  need qemu-aarch64-static qemu-user-static
  CONDA_OVERRIDE_GLIBC=2.36 install_python linux-aarch64 sysroot_linux-aarch64=2.28 \
    libglib xorg-libx11 xorg-libxext xorg-libxrender  # the system libraries that pygraphviz needs
  install_packages --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64
  export PYTHONPATH=$PWD:$home/site
  python=(qemu-aarch64-static -cpu neoverse-n1 -L "$home/python/aarch64-conda-linux-gnu/sysroot"
    -E "LD_LIBRARY_PATH=$home/python/lib" "$home/python/bin/python$VERSION")
  # qemu is some 30 times slower than the real thing. So this takes the tests of the machine code, and leaves out
  # those of size, those that start another Python, and the property tests but for a few random programs.
  export RANDOM_PROGRAMS=${RANDOM_PROGRAMS:-40}
  chosen="(not hypothesis or random_programs) and not (million or memory or without_llvmlite or for_other)"
  quick=(tests/engine tests/compiler/cpu tests/compiler/{test_random_programs,trace/test_each}.py -k "$chosen")
  ;;
*)
  echo "Unknown platform '$platform': use windows or arm." >&2
  exit 1
  ;;
esac

if [ -d tests/core ]; then quick=(tests/core "${quick[@]}"); fi
if [ $# = 0 ]; then set -- "${quick[@]}"; fi
unset PYTHONDONTWRITEBYTECODE  # compiling every module afresh is slow under emulation
OMP_NUM_THREADS=1 "${python[@]}" -m pytest -q -p no:cacheprovider "$@" </dev/null 2>&1 | cat
