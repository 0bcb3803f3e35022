#!/usr/bin/env bash
# usage: debian_llama.sh FOLDER [amd64|arm64]
#
# Unpacks Debian unstable's llama.cpp, with the C library that it needs, under FOLDER/root, and writes launchers in
# FOLDER/bin. The system is not changed. Unlike conda-forge's, this build has AVX kernels and test-backend-ops.
# For arm64 it adds Qualcomm's FastRPC library.
set -euo pipefail

folder=$(realpath -m "${1:?usage: debian_llama.sh FOLDER [amd64|arm64]}")
native=$(dpkg --print-architecture)
architecture=${2:-$native}
declare -A machines=([amd64]=x86_64 [arm64]=aarch64)
machine=${machines[$architecture]:?use amd64 or arm64}
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT

# An apt of our own, which believes that nothing is installed, on the mirror that this machine uses.
configure_apt() {
  local mirror
  # shellcheck disable=SC2016 # apt expands the field
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$') || true
  [[ -n $mirror ]] || { echo "apt's sources name no Debian mirror: set HEXATILE_PEER" >&2 && exit 1; }
  mkdir -p "$state"/{lists,archives}/partial "$state/none"
  touch "$state/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror unstable main contrib" >"$state/sources.list"
  cat >"$state/apt.conf" <<END
APT { Architecture "$architecture"; Install-Recommends "false"; Sandbox::User "$(id -un)"; };
#clear APT::Architectures;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
APT::Architectures { "$architecture"; };
Dir::Cache "$state";
Dir::Etc { SourceList "$state/sources.list"; SourceParts "$state/none"; };
Dir::State { Lists "$state/lists"; Status "$state/status"; };
END
}

private_apt() { apt-get --config-file "$state/apt.conf" -qq "$@"; }

unpack() {
  local package
  private_apt update
  private_apt install --download-only llama.cpp-tools llama.cpp-tools-extra libggml0-backend-rpc
  [[ $architecture != arm64 ]] || private_apt install --download-only libfastrpc1
  # Without their dependencies, which are compilers and test data.
  (cd "$state/archives" && private_apt download libggml-dev libllama-dev llama.cpp-tests)
  mkdir -p "$folder"/{root,bin}
  for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$folder/root"; done
}

write_launchers() {
  local libraries=$folder/root/usr/lib/$machine-linux-gnu program start=()
  [[ $architecture == "$native" ]] || start=("qemu-$machine")
  start+=("$libraries"/ld-linux-*.so.? --library-path "$libraries:$libraries/llama")
  # The running executable is then the dynamic loader, and ggml searches that folder for backends.
  find "$libraries/ggml" -name 'libggml-*.so' -exec ln -sf -t "$libraries" {} +
  find "$folder/root/usr"/{bin,libexec} -type f \( -name 'llama-*' -o -name test-backend-ops -o -name '*rpc-server' \) -print0 |
    while IFS= read -r -d '' program; do
      printf '#!/usr/bin/env bash\nexec %s "$@"\n' "${start[*]@Q} ${program@Q}" |
        install /dev/stdin "$folder/bin/$(basename "$program")"
    done
}

echo "Unpacking Debian unstable's llama.cpp for $architecture in $folder" >&2
configure_apt
unpack
write_launchers
