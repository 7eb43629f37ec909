# shellcheck shell=bash disable=SC2034
# Where things are, and the helpers that every script shares.
# shellcheck source=packaging/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../packaging/common.sh"

# A Debian root with ROCm 7 in its /usr.
ROCM7=$TOOLS/rocm-7
# One cluster's state and logs. Several clusters can run at once, each with a folder of its own.
CLUSTER=$(realpath -m "${ROCM_E2E_CLUSTER:-/tmp/rocm-contract-cluster}")
TOOL_PATH=$TOOLS/containerd-1.7/usr/bin:$TOOLS/kubernetes-1.34/bin:$TOOLS/helm-4/bin:$TOOLS/promtool/usr/bin:$TOOLS/registry/usr/bin

NODES=(mi300x mi210 radeon)
# The control plane is .1 and node I is .1I, with its pods in 10.244.I.0/24. None of it is routed from the host.
NETWORK=10.200.0
# The spare serves the same images, and is there to be stopped.
REGISTRY=$NETWORK.1:5000
SPARE_REGISTRY=$NETWORK.1:5001

# The same for the trait ipv6, under which pods and Services have no other address. Node I's pods are in fd00:244:I::/64.
NETWORK6=fd00:200:

# Whether the cluster was started with this word in TRAITS.
has_trait() {
    grep -qw -- "$1" "$CLUSTER/traits"
}

all_nodes() {
    printf '%s\n' "${NODES[@]}"
    ! has_trait cpu-node || echo cpu
}

# wait_for SECONDS WHAT COMMAND...
wait_for() {
    local deadline=$((SECONDS + $1)) what=$2
    shift 2
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || fail "gave up waiting for $what; the logs are in $CLUSTER/log"
        sleep 0.3
    done
}
