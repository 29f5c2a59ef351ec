# shellcheck shell=bash
# What the scripts of hack/ share. They set $hack to that folder first.

say() { echo "${0##*/}: $*" >&2; }

die() {
  say "$@"
  exit 1
}

# use_tools NAME... installs tools, and puts them first on PATH.
use_tools() {
  local tool path
  for tool; do
    path=$("$hack/tool" "$tool")
    [[ -d $path ]] || path=${path%/*}
    export PATH=$path:$PATH
  done
}

# await SECONDS COMMAND... tries COMMAND until it succeeds.
await() {
  local end=$((SECONDS + $1)) output
  until output=$("${@:2}" 2>&1); do
    ((SECONDS < end)) || die "gave up after $1 s on: ${*:2}"$'\n'"$output"
    sleep 0.2
  done
}
