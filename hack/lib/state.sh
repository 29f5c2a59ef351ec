# shellcheck shell=bash
# The state folder of a local cluster, and the settings that `up` records in it for later commands.

if ((EUID == 0)); then
  state=${QUORATE_STATE:-/var/lib/quorate-cluster}
else
  state=${QUORATE_STATE:-${XDG_STATE_HOME:-$HOME/.local/state}/quorate/cluster}
fi
state=${state%/}
settings=$state/quorate-cluster.settings

# Whatever a cluster makes outside its folder carries this name. So `down` finds all of it with no
# record, and clusters with different folders leave each other alone.
name=quorate-$(printf %s "$state" | cksum | cut -d' ' -f1)

# The path goes unquoted into the configuration of several daemons.
[[ $state =~ ^/[A-Za-z0-9/._@+-]+$ ]] ||
  die "the state folder '$state' must be an absolute path of letters, digits and /._@+-: set QUORATE_STATE"

choose_settings() {
  nodes=${QUORATE_NODES:-3} domain=${QUORATE_DOMAIN:-cluster.local} dns_ttl=${QUORATE_DNS_TTL:-30}
  [[ $nodes =~ ^[1-9]$ ]] || die "QUORATE_NODES is '$nodes', not a number from 1 to 9"
  local label='[a-z0-9]([a-z0-9-]*[a-z0-9])?'
  [[ $domain =~ ^$label(\.$label)*$ ]] || die "QUORATE_DOMAIN is '$domain', not a lower-case DNS name"
  if ! [[ $dns_ttl =~ ^(0|[1-9][0-9]{0,3})$ ]] || ((dns_ttl > 3600)); then
    die "QUORATE_DNS_TTL is '$dns_ttl', not a number of seconds from 0 to 3600"
  fi
  backend=${QUORATE_BACKEND:-}
  case $backend in
    kind | netns) ;;
    '') if docker info >/dev/null 2>&1; then backend=kind; else backend=netns; fi ;;
    *) die "QUORATE_BACKEND is '$backend', not kind or netns (for an existing cluster, set QUORATE_CONTEXT)" ;;
  esac
}

load_settings() { read -r backend nodes domain dns_ttl <"$settings"; }

# create_state comes before all else that `up` makes, so that `down` knows of a run killed at any point.
create_state() {
  mkdir -p "$state"
  [[ -z $(ls -A "$state") ]] || die "$state holds other files: set QUORATE_STATE to a new or empty folder"
  chmod 700 "$state"
  (set -o noclobber && echo "$backend $nodes $domain $dns_ttl" >"$settings")
}

# The settings go last, so that a killed `down` can be run again.
remove_state() {
  [[ -e $settings ]] || return 0
  find "$state/" -mindepth 1 -maxdepth 1 ! -name "${settings##*/}" -exec rm -rf {} +
  rm "$settings"
  rmdir "$state" 2>/dev/null || true # It may be a mount point or a link.
}

zone_of() { # N
  local zones=(a b c)
  echo "zone-${zones[($1 - 1) % 3]}"
}
