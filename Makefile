# With PROFILE=dev, the local cluster runs debug builds, which are quicker to make.
SHELL := bash
.SHELLFLAGS := -e -o pipefail -c
.PHONY: demo test build-tests check test-rust test-cluster test-dra test-platforms test-rocm7 test-upgrade chaos up down dist programs generate bench bench-image bench-scale tools root

TOOLS := $(or $(ROCM_CONTRACT_TOOLS),$(HOME)/.cache/rocm-contract)
export PATH := $(TOOLS)/linters/bin:$(TOOLS)/helm-4/bin:$(TOOLS)/promtool/usr/bin:$(PATH)
CARGO_FLAGS := --locked --workspace --all-features
# The probe ships without its Vulkan and Metal features.
SHIPPED_PROBE_TESTS := cargo test --locked --package rocm-probe --test probe
# In a folder of their own, so that they never wait for the lock of another build.
E2E_TESTS := cargo test --locked --package rocm-cluster-tests --target-dir $(or $(CARGO_TARGET_DIR),target)/cluster-tests
CLUSTER_TESTS := $(E2E_TESTS) --test cluster
# The commit that `make test-upgrade` starts from.
RELEASED := 6db5602
RELEASED_DIST := $(TOOLS)/release-$(RELEASED)/dist
# A cluster of its own, which goes when the recipe ends, so that one from `make up` is left alone.
ON_NEW_CLUSTER := export ROCM_E2E_CLUSTER=/tmp/rocm-contract-$$$$; trap 'e2e/cluster down' EXIT; e2e/cluster up

# Debug builds show the same, and are quicker to make.
demo: export PROFILE ?= dev
demo: root
	@$(MAKE) --no-print-directory --jobs 2 tools programs
	@$(ON_NEW_CLUSTER); e2e/demo

# The checks and the build of the other tests take up the time that installing and the cluster tests leave.
test: root
	log=$$(mktemp); { $(MAKE) tools && nice -n 19 $(MAKE) check build-tests; } >$$log 2>&1 & checks=$$!; \
	$(MAKE) test-cluster || failed=1; wait $$checks || failed=1; cat $$log; rm $$log; [[ -z $${failed-} ]]
	$(MAKE) test-rust

build-tests:
	cargo test $(CARGO_FLAGS) --no-run
	$(SHIPPED_PROBE_TESTS) --no-run

check: tools
	cargo fmt --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	cargo deny --all-features check --hide-inclusion-graph licenses bans
	grep -rlE '^#(!.*sh$$| shellcheck)' .ci charts e2e examples packaging | xargs shellcheck --external-sources
	charts/test

test-rust: tools
	cargo test $(CARGO_FLAGS)
	$(SHIPPED_PROBE_TESTS) -- conformance:: qualify::

test-cluster: root programs tools
	$(CLUSTER_TESTS) --no-run
	$(ON_NEW_CLUSTER); e2e/demo; e2e/run kubectl delete --filename e2e/demo-manifests --ignore-not-found; \
	e2e/run kubectl delete rocmtoolchains --all; \
	$(CLUSTER_TESTS) -- --ignored --skip chaos --test-threads 32

# Kubernetes 1.34 has device taints and the health of devices behind gates, so there is a cluster with and one without.
test-dra: root tools programs
	export FEATURE_GATES=DRADeviceTaints=true,ResourceHealthStatus=true; $(ON_NEW_CLUSTER); $(E2E_TESTS) --test dra -- --ignored
	$(ON_NEW_CLUSTER); $(E2E_TESTS) --test dra -- --ignored

# One cluster that is awkward in every way at once. With PEER, the path of AMD's device plugin, it also swaps that for ours.
test-platforms: root tools programs
	export TRAITS='priority-quota ipv6 moved-kubelet noexec cpu-node'; $(ON_NEW_CLUSTER); \
	PEER=$(abspath $(PEER)) $(E2E_TESTS) --test platforms -- --ignored --test-threads 1 $(if $(PEER),,--skip swap::)
	$(if $(PEER),,@echo "The swap from AMD's device plugin was not tested, since PEER is not set.")

# ROCm 7's packages move, so this stands apart from `make test`.
test-rocm7: root tools programs
	e2e/install-tools amd-tests
	$(ON_NEW_CLUSTER); export ROCM_E2E_BIN=$$ROCM_E2E_CLUSTER/bin; \
	$(E2E_TESTS) --test rocm7 -- --ignored --test-threads 1; e2e/amd-tests

test-upgrade: root tools programs
	e2e/install-tools release $(RELEASED)
	$(ON_NEW_CLUSTER) $(RELEASED_DIST); RELEASED_DIST=$(RELEASED_DIST) $(E2E_TESTS) --test upgrade -- --ignored

# Takes SEED and STEPS.
chaos: root tools programs
	$(ON_NEW_CLUSTER); $(CLUSTER_TESTS) -- --ignored chaos --nocapture

up: root tools programs
	e2e/cluster up

down:
	e2e/cluster down

dist:
	@packaging/dist

# Takes REGISTRY, and CHART_VERSION for a registry that lets no tag be replaced.
.PHONY: publish test-install
publish:
	@packaging/publish '$(REGISTRY)' '$(CHART_VERSION)'

# The commands of docs/install.md, against the local cluster and its registry.
test-install: root tools programs
	e2e/install-tools shells
	$(ON_NEW_CLUSTER); $(E2E_TESTS) --test install -- --ignored --test-threads 1

# What the local cluster runs: dist/, and the simulator.
programs: dist
	@e2e/build

# PEER is the path of another device plugin's program, to run beside ours.
bench: root tools dist
	e2e/build rocm-kubelet
	e2e/bench-agent $(if $(PEER),--peer $(PEER))

bench-image: root tools dist
	e2e/install-tools amd-tests
	e2e/bench-image

bench-scale: root tools dist
	e2e/build rocm-bench-scale rocm-kubelet
	e2e/bench-scale 500 5000

generate:
	cargo run --package rocm-generate

tools:
	@e2e/install-tools

root:
	@((EUID == 0)) || { echo 'The local cluster needs root: sudo --preserve-env env "PATH=$$PATH" make $(MAKECMDGOALS)' >&2; exit 1; }
