#!/usr/bin/env bash
# usage: private_apt.sh STATE SUITE amd64|arm64 ARGUMENT...
#
# Runs apt-get for any Debian suite, on the mirror that this machine uses, without changing the system. It believes
# that nothing is installed, keeps its lists in the folder STATE, and downloads to STATE/archives.
set -euo pipefail

state=$(realpath -m "${1:?usage: private_apt.sh STATE SUITE amd64|arm64 ARGUMENT...}")
suite=$2
architecture=$3
shift 3

private_apt() { apt-get --config-file "$state/apt.conf" -qq "$@"; }

if [[ ! -e $state/updated ]]; then
  # shellcheck disable=SC2016 # apt expands the field
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$') || true
  [[ -n $mirror ]] || { echo "apt's sources name no Debian mirror" >&2 && exit 1; }
  mkdir -p "$state"/{lists,archives}/partial "$state/none"
  touch "$state/status"
  for kind in deb ${WITH_SOURCES:+deb-src}; do
    echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main contrib"
  done >"$state/sources.list"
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
  private_apt update
  touch "$state/updated"
fi
cd "$state/archives"
private_apt "$@"
