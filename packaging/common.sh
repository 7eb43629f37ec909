# shellcheck shell=bash disable=SC2034
# Where things are built, and how. The test rig builds on this; nothing here knows of the rig.

REPOSITORY=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${ROCM_CONTRACT_TOOLS:-$HOME/.cache/rocm-contract}
TARGET=$(realpath -m "${CARGO_TARGET_DIR:-$REPOSITORY/target}")
# PROFILE=dev gives debug builds, which are quicker to make.
PROFILE=${PROFILE:-release}
if [[ $PROFILE == dev ]]; then BUILT=$TARGET/debug; else BUILT=$TARGET/dist/release; fi
# rocm-probe runs inside users' images, so it is linked against the oldest glibc that ROCm supports.
GLIBC=2.28

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

require_root() {
    ((EUID == 0)) || fail "$1 needs root. Try: sudo --preserve-env env \"PATH=\$PATH\" make TARGET"
}

# build_packages PACKAGE...: builds these Cargo packages into $BUILT.
build_packages() {
    local cargo=(cargo build --locked --manifest-path "$REPOSITORY/Cargo.toml" "${@/#/--package=}")
    if [[ $PROFILE == dev ]]; then
        "${cargo[@]}"
        return
    fi
    local glibc=$TOOLS/glibc-$GLIBC/x86_64-conda-linux-gnu/sysroot
    # This machine's libgcc_s needs a newer glibc, but each machine runs with its own.
    local link=("--sysroot=$glibc" "-B$glibc/usr/lib64" "-L$glibc/lib64" "-Wl,--allow-shlib-undefined")
    RUSTFLAGS="${link[*]/#/-Clink-arg=}" "${cargo[@]}" --release --target-dir "$TARGET/dist"
}
