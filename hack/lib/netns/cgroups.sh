# shellcheck shell=bash
# Each node has a cgroup of its own, which its kubelet takes for the root. For cgroup v1 and v2.

cgroups=/sys/fs/cgroup

is_cgroup_v2() { [[ -e $cgroups/cgroup.controllers ]]; }
v1_hierarchies() { awk -F: '$2 != "" {print $2}' /proc/self/cgroup; }

# Without these a node turns ready, but no pod starts.
require_controllers() {
  is_cgroup_v2 || return 0
  local controller
  for controller in cpu memory pids; do
    grep -qw "$controller" "$cgroups/cgroup.controllers" || die "pods need the $controller controller, which $cgroups lacks"
  done
}

# delegate CGROUP lets the children of a v2 cgroup use the controllers that a kubelet wants.
delegate() {
  local controller
  for controller in cpu cpuset io memory pids hugetlb; do
    grep -qw "$controller" "$1/cgroup.controllers" || continue
    grep -qw "$controller" "$1/cgroup.subtree_control" || echo "+$controller" >"$1/cgroup.subtree_control" ||
      die "cannot enable the $controller controller in $1; in a container, move its processes to a child cgroup first"
  done
}

# join_node_cgroup N moves this process into the node's cgroup.
join_node_cgroup() {
  local hierarchy path file
  if is_cgroup_v2; then
    # A v2 cgroup that holds processes cannot delegate, so this one cannot nest under the caller's.
    delegate "$cgroups"
    path=$cgroups/$name-node$1
    [[ ! -d $path ]] || await 30 remove_cgroup "$path" # Having delegated, it would take no process.
    mkdir "$path"
    echo $$ >"$path/cgroup.procs"
    return
  fi
  for hierarchy in $(v1_hierarchies); do
    # Nested under the caller's, so that the caller's limits still hold.
    path=$cgroups/${hierarchy#name=}$(awk -F: -v h="$hierarchy" '$2 == h {print $3}' /proc/self/cgroup)/$name-node$1
    mkdir -p "$path"
    if [[ $hierarchy == cpuset ]]; then
      for file in cpuset.cpus cpuset.mems; do cat "$path/../$file" >"$path/$file"; done
    fi
    echo $$ >"$path/cgroup.procs"
  done
}

# mount_node_cgroups runs in the node's mount and cgroup namespaces, and shows it only its own cgroup.
mount_node_cgroups() {
  local hierarchy pid
  if is_cgroup_v2; then
    umount --recursive "$cgroups"
    mount -t cgroup2 cgroup2 "$cgroups"
    mkdir "$cgroups/init"
    for pid in 1 $$; do echo "$pid" >"$cgroups/init/cgroup.procs"; done
    delegate "$cgroups"
    return
  fi
  umount --recursive "$cgroups"
  mount -t tmpfs cgroup "$cgroups"
  for hierarchy in $(v1_hierarchies); do
    mkdir "$cgroups/${hierarchy#name=}"
    mount -t cgroup -o "${hierarchy/name=/none,name=}" cgroup "$cgroups/${hierarchy#name=}"
  done
}

remove_cgroup() { find "$1" -depth -type d -exec rmdir {} +; }

remove_cgroups() {
  local path
  while IFS= read -r path; do
    await 30 remove_cgroup "$path"
  done < <(find "$cgroups" -ignore_readdir_race -type d -name "$name-node[1-9]" -prune)
}
