# shellcheck shell=bash
# Builds OCI image archives with umoci.

# The shared libraries that the given programs load.
libraries_of() {
    ldd "$@" 2>/dev/null | grep -oP '(=> |^\t)\K/\S+' | sort -u
}

# add_program ROOT PROGRAM: puts PROGRAM in ROOT/usr/local/bin, and its libraries where this machine has them.
add_program() {
    local library
    install -D "$2" "$1/usr/local/bin/${2##*/}"
    for library in $(libraries_of "$2"); do install -D "$library" "$1$library"; done
}

# write_image ARCHIVE NAME ROOT [UMOCI_CONFIG_OPTION]...: a one-layer image of the folder ROOT, the same for the
# same files. ROOT is used up.
write_image() {
    local archive=$1 name=$2 root=$3 layout=$1.layout epoch=1970-01-01T00:00:00Z
    chmod --recursive a+rX "$root"
    find "$root" -exec touch --no-dereference --date @0 {} +
    umoci init --layout "$layout"
    umoci new --image "$layout:$name"
    umoci insert --image "$layout:$name" --rootless --history.created $epoch "$root" /
    umoci config --image "$layout:$name" --no-history --created $epoch \
        --config.env PATH=/usr/local/bin:/usr/bin:/bin "${@:4}"
    umoci gc --layout "$layout"
    tar --create --file "$archive" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner \
        --directory "$layout" oci-layout index.json blobs
    rm -r "$layout" "$root"
}
