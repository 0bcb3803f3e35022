#!/usr/bin/env bash
# usage: lint.sh [--fix]
#
# Runs every linter, also after one has failed. --fix only formats.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/.deps/python/bin:$PATH

files() { git ls-files --cached --others --exclude-standard -- "$@"; }
mapfile -t cpp < <(files '*.cpp' '*.h')
mapfile -t python < <(files '*.py' ':!tests')
mapfile -t shell < <(files '*.sh' .ci/run 'packaging/debian/p*')

if [[ ${1:-} == --fix ]]; then
  clang-format-22 -i "${cpp[@]}"
  ruff check --quiet --select I --fix
  ruff format --quiet
  exit
fi

failed=()
check() {
  echo "lint: $1"
  "${@:2}" || failed+=("$1")
}

check layers python3 scripts/check_layers.py .
check clang-format clang-format-22 --dry-run --Werror "${cpp[@]}"
check shellcheck shellcheck "${shell[@]}"
if command -v actionlint >/dev/null; then
  check actionlint actionlint
else
  echo "lint: actionlint is not installed, so the workflows are not checked"
fi
check ruff ruff check --quiet
check "ruff format" ruff format --quiet --diff
check mypy mypy "${python[@]}"
check clang-tidy python3 scripts/tidy.py build "${cpp[@]}"

if ((${#failed[@]} > 0)); then
  echo "lint: failed: ${failed[*]}" >&2
  exit 1
fi
