# Sourced by the checks: a scratch folder that is the home, the TABMUX_HOME and the working folder.
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
export HOME=$scratch TABMUX_HOME=$scratch/tabmux PATH=$checkout/target/debug:$PATH
clean_up() { tabmux stop >/dev/null; cd /; rm -rf "$scratch"; }
trap clean_up EXIT
cd "$scratch"

# expect PATTERN COMMAND...: the command's output must match, whatever its exit status.
expect() {
  local output
  output=$("${@:2}" 2>&1) || true
  grep -E -- "$1" <<<"$output" || { printf 'expected %s from: %s\n%s\n' "$1" "${*:2}" "$output" >&2; exit 1; }
}
