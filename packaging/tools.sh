# shellcheck shell=bash
# Installs programs from Debian and conda-forge.

debian_packages() {
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    require_root "installing ${missing[*]}"
    echo "installing ${missing[*]}"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# once NAME COMMAND...: runs COMMAND with a fresh folder $TOOLS/NAME, unless that has been done to the end before.
once() {
    local folder=$TOOLS/$1
    shift
    [[ ! -e $folder/.complete ]] || return 0
    echo "installing ${folder##*/}"
    rm -rf "$folder"
    "$1" "$folder" "${@:2}"
    touch "$folder/.complete"
}

# Debian has no conda client, so one is fetched from conda-forge by the conda project's Python library.
micromamba_itself() {
    debian_packages python3-venv
    /usr/bin/python3 -m venv "$1/python"
    "$1/python/bin/pip" install --quiet 'py-rattler>=0.15,<1'
    "$1/python/bin/python" "$REPOSITORY/packaging/install_micromamba.py" "$1/conda"
}

conda_packages() {
    PATH=$PATH:$TOOLS/micromamba/conda/bin
    command -v micromamba >/dev/null || once micromamba micromamba_itself
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@" >/dev/null
}

# What `packaging/dist` needs and the machine lacks.
install_build_tools() {
    mkdir -p "$TOOLS"
    (
        flock 9
        debian_packages ca-certificates gcc libc6-dev binutils umoci
        once helm-4 conda_packages kubernetes-helm=4
        once "glibc-$GLIBC" conda_packages "sysroot_linux-64=$GLIBC"
    ) 9>"$TOOLS/.dist.lock"
}
