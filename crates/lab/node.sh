#!/bin/bash
# node.sh COMMAND...  runs a program where the lab's shared cluster can have a real node: in namespaces of its own, with
#                     no route out. Every process, mount and interface in them ends with the program.
# node.sh --check     says why this machine cannot do that, if it cannot.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
hierarchies=(cpu cpuacct cpuset memory devices freezer blkio pids systemd)

refuse() { echo "The real node needs $*." >&2; exit 1; }

check() {
  ((EUID == 0)) || refuse root
  command -v apt-get > /dev/null || refuse "Debian, whose containerd it uses"
  command -v ip > /dev/null || refuse iproute2
  for name in "${hierarchies[@]}"; do
    [[ -w /sys/fs/cgroup/$name/cgroup.procs ]] || refuse "a writable cgroup v1 hierarchy for $name"
  done
  unshare --net --mount --pid --fork true 2> /dev/null || refuse "the right to create namespaces"
}

# One child cgroup in each hierarchy becomes the kubelet's root.
create_cgroups() {
  for name in "${hierarchies[@]}"; do
    parent=/sys/fs/cgroup/$name$(grep -E "[:=,]${name}[:,]" /proc/self/cgroup | cut -d: -f3)
    group=$parent/tidegate-node-$$
    mkdir -p "$group"
    cgroups+=("$group")
    if [[ $name == cpuset ]]; then
      for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" > "$group/$file"; done
    fi
  done
}

remove_cgroups() {
  for group in "${cgroups[@]}"; do
    for _ in {1..100}; do # A cgroup is busy until its last process has been reaped.
      if [[ ! -e $group ]] || find "$group" -depth -type d -exec rmdir {} + 2> /dev/null; then break; fi
      sleep 0.1
    done
  done
}

outside() {
  check
  cgroups=()
  trap '{ kill -KILL $(jobs -p) && wait; } 2> /dev/null || true; remove_cgroups' EXIT
  create_cgroups
  (
    for group in "${cgroups[@]}"; do echo "$BASHPID" > "$group/cgroup.procs"; done
    exec setpriv --pdeathsig KILL unshare --net --mount --pid --ipc --uts --cgroup --fork --kill-child --mount-proc \
      bash "$0" --inside "$@"
  ) &
  wait $!
}

# Lays CONTENTS over FILE, in this mount namespace only.
mask() {
  local copy
  copy=$(mktemp -p /run)
  echo "$2" > "$copy"
  chmod 644 "$copy"
  mount --bind "$copy" "$1"
}

inside() {
  (($$ == 1)) || refuse "to be entered through node.sh COMMAND"
  echo lab > /proc/sys/kernel/hostname
  for folder in /run /var/lib /var/log /usr/libexec; do mount -t tmpfs lab "$folder"; done
  mask /etc/hosts '127.0.0.1 localhost lab'
  if [[ -e /etc/resolv.conf ]]; then mask /etc/resolv.conf 'nameserver 127.0.0.1'; fi

  ip link set lo up
  ip link add cni0 address 02:00:00:00:00:01 type bridge
  ip address add 10.88.0.1/24 dev cni0
  ip link set cni0 up

  mount -t sysfs lab /sys
  mount -t tmpfs lab /sys/fs/cgroup
  for name in "${hierarchies[@]}"; do
    mkdir "/sys/fs/cgroup/$name"
    mount -t cgroup -o "${name/systemd/none,name=systemd}" lab "/sys/fs/cgroup/$name"
  done
  # The kubelet would change these for the whole machine. It is shown the values that it wants instead.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    mask "/proc/sys/${setting%=*}" "${setting#*=}"
  done
  mount --make-rshared /

  # Nothing survives to clean up, so temporary files go where they end with the namespaces.
  if [[ ! -v TIDEGATE_LAB_KEEP ]]; then export TMPDIR=/run; fi
  # This shell stays, as process 1, to reap orphans.
  TIDEGATE_LAB_NODE=1 "$@" &
  wait $!
}

case ${1:-} in
  --check) check ;;
  --inside) inside "${@:2}" ;;
  *) outside "$@" ;;
esac
