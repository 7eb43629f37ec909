#!/bin/sh
# Run after `helm uninstall`: removes the rocmcontract.io/ labels and our condition from every node. AMD's labels stay.
# A restarting kubelet kills pods that require a label which has gone, so first let such pods end.
set -eu
kubectl get nodes --output json |
    jq -r '.items[] | [.metadata.labels | keys[] | select(startswith("rocmcontract.io/")) + "-"] as $keys
        | select($keys != []) | [.metadata.name] + $keys | join(" ")' |
    xargs --no-run-if-empty -L 1 kubectl label node
kubectl get nodes --output json |
    jq -r '.items[] | select(any(.status.conditions[]?; .type == "RocmGpuFault")) | .metadata.name' |
    xargs --no-run-if-empty -I {} kubectl patch node {} --subresource status \
        --patch "{\"status\": {\"conditions\": [{\"type\": \"RocmGpuFault\", \"\$patch\": \"delete\"}]}}"
