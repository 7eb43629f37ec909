# shellcheck shell=bash
# Packs kubectl-rocm for krew, kubectl's plugin manager.

# write_krew_plugin FOLDER PROGRAM VERSION: an archive, the same for the same program, and the manifest that names it.
# DOWNLOAD_URL is where the archive will be served. Without it, krew must be given the archive with --archive.
write_krew_plugin() {
    local folder=$1 program=$2 version=$3 archive=kubectl-rocm-$3-linux-amd64.tar.gz checksum
    [[ ${DOWNLOAD_URL-} =~ ^(https?://[^[:space:]\"\\]+)?$ ]] || fail "DOWNLOAD_URL must be a URL, such as https://files.example/rocm"
    mkdir -p "$folder"
    tar --create --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX \
        --directory "$REPOSITORY" LICENSE --directory "$(dirname "$program")" kubectl-rocm |
        gzip --fast --no-name >"$folder/$archive"
    read -r checksum _ < <(sha256sum "$folder/$archive")
    cat >"$folder/rocm.yaml" <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: rocm
spec:
  version: v$version
  shortDescription: Review AMD GPUs, and see why one is closed
  description: |
    The command line of rocm-contract, which gives a pod an AMD GPU only when
    that GPU has computed right answers and a person has approved it.
  caveats: |
    To have kubectl complete this plugin's arguments, run:
      ln -s kubectl-rocm "\${KREW_ROOT:-\$HOME/.krew}/bin/kubectl_complete-rocm"
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: "${DOWNLOAD_URL:+${DOWNLOAD_URL%/}/}$archive"
      sha256: "$checksum"
      bin: kubectl-rocm
END
}
