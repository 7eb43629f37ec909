# shellcheck shell=bash
# What the control plane and the nodes have in common: each is pid 1 of its own namespaces.
# shellcheck source=e2e/rig/cgroups.sh
source "$REPOSITORY/e2e/rig/cgroups.sh"

PKI=$CLUSTER/pki

feature_gates() {
    echo "--feature-gates=$(<"$CLUSTER/feature-gates")"
}

# boot NAME SCRIPT ARGUMENT...: starts SCRIPT as a machine, and sets BOOTED to its pid.
boot() {
    local name=$1 cgroup=rocm-contract-$$-$1 version=v1 starter
    shift
    ! is_cgroup_v2 || version=v2
    (
        enter_cgroup "$cgroup" >>"$CLUSTER/$name.cgroups"
        # None of the caller's proxies, tokens or open files reach the cluster.
        exec setsid env -i -C / HOME="$CLUSTER" PATH="$TOOL_PATH:/usr/sbin:/usr/bin:/sbin:/bin" KUBECONFIG="$PKI/admin.conf" \
            ROCM_E2E_CLUSTER="$CLUSTER" ROCM_CONTRACT_TOOLS="$TOOLS" CGROUP_VERSION=$version \
            unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc "$@"
    ) </dev/null &>"$CLUSTER/log/$name.log" &
    starter=$!
    wait_for 30 "$name to start" is_init_of_namespace $starter
    # shellcheck disable=SC2034
    BOOTED=$(pgrep --parent $starter)
    vacate_cgroup "$cgroup" $starter
}

is_init_of_namespace() {
    grep -qP '^NSpid:.*\t1$' "/proc/$(pgrep --parent "$1")/status"
}

# Gives this machine its own /etc, /var, /run and /sys. The rest of the file system is the host's.
become_machine() {
    local disk=$CLUSTER/$1 path
    hostname "$1"
    mkdir -p "$disk"/{etc,etc.work,var/{lib,log,tmp},real-sys,sys/{block,fs/cgroup}}
    ln -s /run "$disk/var/run"
    mount -t overlay -o "lowerdir=/etc,upperdir=$disk/etc,workdir=$disk/etc.work" overlay /etc
    mount --bind "$disk/var" /var
    mount -t tmpfs -o mode=755 tmpfs /run
    rm -f /etc/resolv.conf && : >/etc/resolv.conf

    # Sysfs cannot lie under an overlay, so /sys is a plain folder with the parts that a kubelet reads bound into it.
    mount -t sysfs -o ro sysfs "$disk/real-sys"
    umount --lazy /sys
    mount --bind "$disk/sys" /sys
    for path in class/net devices/virtual/net devices/system kernel/mm; do
        mount --mkdir --bind "$disk/real-sys/$path" "/sys/$path"
    done
    mount_cgroups "$CGROUP_VERSION"
    ip link set lo up
    sysctl -qw net.ipv4.ip_forward=1
    ! has_trait ipv6 || sysctl -qw net.ipv6.conf.{all.forwarding=1,all.accept_dad=0,default.accept_dad=0}
}

# supervise NAME COMMAND...: restarts COMMAND whenever it ends, except while /run/NAME.stopped exists.
supervise() {
    local name=$1
    shift
    while true; do
        if [[ ! -e /run/$name.stopped ]]; then
            "$@" &
            echo $! >"/run/$name.pid"
            wait $! || true
        fi
        sleep 1
    done &>>"$CLUSTER/log/$HOSTNAME-$name.log" &
}
