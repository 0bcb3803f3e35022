#!/usr/bin/env bash
# usage: setup.sh PART...
#
# Installs what each part needs, says what it installs, and skips what is there. Downloads go to a cache that
# outlives the checkout, and .deps/ links to them.
#
# llama.cpp is the first of: GGML_PREFIX; conda-forge's build on x86-64, given micromamba, mamba or conda; one on
# PATH that has its headers; upstream's tag, built by CMake. The speed peer is Debian's, or the folder HEXATILE_PEER.
set -euo pipefail

readonly LLAMA_BUILD=9222
readonly CURL_TAG=curl-8_14_1
readonly ZIG_VERSION=0.15.2
root=$(realpath "$(dirname "$0")/..")
cache=${HEXATILE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hexatile}
mkdir -p "$cache" "$root/.deps"
cache=$(realpath "$cache")

say() { echo "setup: $*" >&2; }
die() { say "$@" && exit 1; }
have() { command -v "$1" >/dev/null; }
link() { ln -sfn "$(realpath "$2")" "$root/.deps/$1"; }

packages() {
  if ! have apt-get; then
    say "this is not Debian; assuming that its equivalents of these are installed: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    have sudo || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing with apt: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || say "some package lists could not be updated"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# once FOLDER COMMAND...: runs `COMMAND... FOLDER` unless it has already succeeded. FOLDER is in the cache.
once() {
  local folder=$1 lock
  shift
  exec {lock}>"$folder.lock"
  flock "$lock"
  if [[ ! -e $folder/.complete ]]; then
    rm -rf "$folder"
    "$@" "$folder"
    touch "$folder/.complete"
  fi
  exec {lock}>&-
}

llama_from_conda() {
  say "installing conda-forge's llama.cpp $LLAMA_BUILD with $1 in $2"
  "$1" create --yes --quiet --prefix "$2" --override-channels --channel conda-forge "llama.cpp=$LLAMA_BUILD=cpu*"
}

clone_llama() {
  packages git ca-certificates
  git -c advice.detachedHead=false clone --depth 1 --branch "b$LLAMA_BUILD" https://github.com/ggml-org/llama.cpp "$1"
}

llama_from_source() {
  say "building llama.cpp b$LLAMA_BUILD in $1, which takes several minutes"
  clone_llama "$1/source"
  cmake -S "$1/source" -B "$1/build" -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_COMPILER=clang-22 \
    -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_INSTALL_PREFIX="$1" -DCMAKE_INSTALL_LIBDIR=lib \
    -DCMAKE_INSTALL_RPATH="$1/lib" -DBUILD_SHARED_LIBS=ON -DGGML_OPENMP=OFF -DLLAMA_OPENSSL=OFF \
    -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_UI=OFF
  cmake --build "$1/build" --target install
  rm -rf "$1/source" "$1/build"
}

# Prints the prefix of a llama.cpp on the PATH that came with its headers.
installed_llama() {
  have llama-completion || return
  local prefix
  prefix=$(dirname "$(dirname "$(realpath "$(command -v llama-completion)")")")
  [[ -e $prefix/include/ggml-backend.h ]] && echo "$prefix"
}

setup_llama() {
  local conda prefix=${GGML_PREFIX:-}
  conda=$(command -v micromamba mamba conda | head -n 1) || true
  if [[ -n $prefix ]]; then
    [[ -e $prefix/include/ggml-backend.h ]] || die "GGML_PREFIX is $prefix, which has no include/ggml-backend.h"
  elif [[ -e $cache/llama-conda-$LLAMA_BUILD/.complete || (-n $conda && $(uname -m) == x86_64) ]]; then
    prefix=$cache/llama-conda-$LLAMA_BUILD
    once "$prefix" llama_from_conda "$conda"
  elif prefix=$(installed_llama); then
    say "using the llama.cpp in $prefix"
  else
    prefix=$cache/llama-source-$LLAMA_BUILD
    once "$prefix" llama_from_source
  fi
  link llama "$prefix"
}

python_environment() {
  packages python3-venv
  say "installing with pip in $1: $(grep -v '^#' "$root/scripts/requirements.txt" | xargs)"
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --requirement "$root/scripts/requirements.txt"
}

setup_python() {
  local folder
  folder=$cache/python-$(sha256sum <"$root/scripts/requirements.txt" | cut -c 1-12)
  once "$folder" python_environment
  link python "$folder"
}

setup_model() {
  local model=$cache/SmolLM2-135M-Instruct-Q4_0.gguf
  [[ -e $model ]] ||
    "$root/.deps/python/bin/python" "$root/scripts/demo_model.py" --quantize "$root/.deps/llama/bin/llama-quantize" "$model"
  link demo.gguf "$model"
}

setup_peer() {
  local folder=${HEXATILE_PEER:-$cache/llama-debian}
  [[ -n ${HEXATILE_PEER:-} ]] || once "$folder" "$root/scripts/debian_llama.sh"
  [[ -x $folder/bin/llama-bench && -d $folder/root/usr/include ]] ||
    die "$folder needs bin/llama-bench and root/usr/include, as scripts/debian_llama.sh lays them out"
  link peer "$folder"
}

debian_llama_arm64() { "$root/scripts/debian_llama.sh" "$1" arm64; }

setup_peer_arm64() {
  once "$cache/llama-debian-arm64" debian_llama_arm64
  link peer-arm64 "$cache/llama-debian-arm64"
}

setup_upstream() {
  once "$cache/llama-upstream-$LLAMA_BUILD" clone_llama
  link llama-upstream "$cache/llama-upstream-$LLAMA_BUILD"
}

clone_curl() {
  packages git ca-certificates
  git -c advice.detachedHead=false clone --depth 1 --branch "$CURL_TAG" https://github.com/curl/curl "$1"
}

setup_curl() {
  once "$cache/$CURL_TAG" clone_curl
  link curl "$cache/$CURL_TAG"
}

install_zig() {
  packages python3-venv
  say "installing with pip in $1: ziglang==$ZIG_VERSION"
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --target "$1/packages" "ziglang==$ZIG_VERSION"
}

setup_zig() {
  once "$cache/ziglang-$ZIG_VERSION" install_zig
  link zig "$cache/ziglang-$ZIG_VERSION/packages/ziglang"
}

for part; do
  case $part in
    compiler)
      packages cmake ninja-build ccache g++ python3 clang-22 lld-22 llvm-22 libc++-22-dev libcli11-dev libfmt-dev \
        nlohmann-json3-dev libvulkan-dev libcurl4-openssl-dev
      ;;
    emulator) packages libllvm22 ;;
    testing)
      packages libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev libclang-rt-22-dev libsimde-dev \
        qemu-user zsh fish
      [[ $(uname -m) == aarch64 ]] || packages g++-aarch64-linux-gnu
      ;;
    linters) packages git clang-format-22 clang-tidy-22 shellcheck ;;
    wine) packages g++-mingw-w64-x86-64-posix wine wine64 ;;
    arm64) [[ $(uname -m) == aarch64 ]] || packages g++-aarch64-linux-gnu ;;
    llama | python | model | peer | peer_arm64 | upstream | curl | zig) "setup_$part" ;;
    *) die "no part '$part': use compiler, emulator, testing, linters, llama, python, model, peer, peer_arm64, wine, arm64, upstream, curl or zig" ;;
  esac
done
