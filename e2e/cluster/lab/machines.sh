# shellcheck shell=bash disable=SC2154 # lab.sh and common.sh set the variables
# Machines: each is a cgroup and a set of namespaces, whose first process is boot.sh.

new_cgroup() {
  mkdir -p "$1"
  [[ ! -e $1/cpuset.cpus ]] || cp "$1"/../cpuset.{cpus,mems} "$1"
}

make_cgroups() { # below the caller's own, so that the caller's limits cover the lab
  local controllers own
  while IFS=: read -r _ controllers own; do
    [[ $controllers ]] || continue
    own=/sys/fs/cgroup/${controllers#name=}${own%/}/$group
    echo "$own" >>"$lab/cgroups"
    new_cgroup "$own"
    # By default the whole cluster would weigh as much as one compiler beside it, and miss its heartbeats.
    [[ ! -e $own/cpu.shares ]] || echo 4096 >"$own/cpu.shares"
  done </proc/self/cgroup
}

kill_cgroup() { # PATH, relative to the lab's cgroup: kills its processes, and fails until it is gone
  local dir left=0
  while read -r dir; do
    dir=$dir$1
    [[ -d $dir ]] || continue
    grep -rh --include=cgroup.procs '^[1-9]' "$dir" | xargs -r kill -KILL || true
    find "$dir" -name freezer.state -exec sh -c 'echo THAWED >"$1"' sh {} \; || true
    find "$dir" -depth -type d -delete || left=1
  done <"$lab/cgroups"
  return "$left"
}

power_on() { # MACHINE
  local dir
  rm -f "$lab/$1/pid"
  mkdir -p "$logs/$1"
  (
    while read -r dir; do
      new_cgroup "$dir/$1"
      echo "$BASHPID" >"$dir/$1/cgroup.procs"
    done <"$lab/cgroups"
    exec setsid -f env -i "PATH=$system_path" unshare --net --mount --uts --ipc --cgroup --pid --fork \
      bash "$here/boot.sh" "$1" "$lab" "$bin" "$logs/$1"
  ) </dev/null >>"$logs/$1/boot.log" 2>&1
  await 20 running "$1"
  [[ $1 != control ]] || return 0
  net ip link add "$1" up master lab0 type veth \
    peer name eth0 address "02:00:00:00:00:1${1#node}" netns "$(pid "$1")"
}

power_off() { # NODE; the cable goes first, so that peers see silence and not closed connections
  net ip link delete "$1" 2>/dev/null || true
  await 30 kill_cgroup "/$1"
}

node_ready() { # NODE: Ready, as told by the kubelet that runs now and not by one from before a stop
  local boot
  boot=$(on "$1" cat /proc/sys/kernel/random/boot_id)
  net kubectl get node "$1" -o json | jq -e --arg boot "$boot" \
    '.status | .nodeInfo.bootID == $boot and any(.conditions[]; .type == "Ready" and .status == "True")'
}
