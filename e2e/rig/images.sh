# shellcheck shell=bash
# The images that the cluster's own pods and jobs run.
# shellcheck source=packaging/image.sh
source "$REPOSITORY/packaging/image.sh"

add_busybox() {
    install -D /bin/busybox "$1/bin/busybox"
    busybox --list | grep -vx busybox | while read -r applet; do ln -s busybox "$1/bin/$applet"; done
    mkdir -m 1777 "$1/tmp"
}

make_busybox_images() {
    local root=$CLUSTER/busybox
    add_busybox "$root"
    write_image "$CLUSTER/images/busybox.tar" localhost/busybox:e2e "$root" --config.cmd /bin/sh
    add_busybox "$root"
    write_image "$CLUSTER/images/pause.tar" localhost/pause:e2e "$root" \
        --config.entrypoint /bin/sh --config.entrypoint -c --config.entrypoint 'sleep inf & wait'
}

# add_rocm6 ROOT VERSION: a ROCm in /opt/rocm, as in AMD's images.
add_rocm6() {
    local root=$1 rocm=$TOOLS/rocm-$2 library
    add_busybox "$root"
    add_program "$root" "$CLUSTER/bin/hip-workload"
    mkdir -p "$root/opt/rocm/lib"
    local own=("$rocm"/lib/lib{amdhip64,hiprtc,amd_comgr,hsa-runtime64,LLVM,drm_amdgpu}*.so*)
    for library in "${own[@]}" $(libraries_of "${own[@]}" "$CLUSTER"/bin/{librocm_simulator.so,rocm-probe}); do
        if [[ $library == "$rocm"/* ]]; then
            cp --no-dereference --update "$(realpath "$library")" "$root/opt/rocm/lib/"
            [[ ! -L $library ]] || ln -sf "$(basename "$(realpath "$library")")" "$root/opt/rocm/lib/${library##*/}"
        else
            install -D "$library" "$root$library"
        fi
    done
}

# add_rocm7 ROOT: Debian with ROCm 7 in /usr, less AMD's test programs and rocBLAS's kernels for Radeons.
add_rocm7() {
    local path left_out=()
    for path in ./etc/apt ./var/{cache,lib/apt} ./usr/libexec/rocm ./usr/share/{doc,locale} './dev/*' '*-tests' '*/rocblas/*gfx1*'; do
        left_out+=("--exclude=$path")
    done
    mkdir "$1"
    tar --create --directory "$ROCM7" "${left_out[@]}" . | tar --extract --directory "$1"
    install "$CLUSTER/bin/hip-workload" "$1/usr/local/bin/"
}

# An image as users build them: a ROCm, and a program to run on it.
make_rocm_image() {
    local root=$CLUSTER/rocm-$1
    if [[ $1 == 7 ]]; then add_rocm7 "$root"; else add_rocm6 "$root" "$1"; fi
    mkdir -p "$root/etc"
    install -D "$CLUSTER/bin/librocm_simulator.so" "$root/opt/librocm_simulator.so"
    echo /opt/librocm_simulator.so >"$root/etc/ld.so.preload"
    write_image "$root.tar" "localhost/rocm:$1" "$root" --config.cmd hip-workload
}

little_endian_u64() {
    printf '%b' "$(printf '\\x%02x' "$1")\0\0\0\0\0\0\0"
}

# make_gpu_program FILE GFX: a program with an offload bundle for GFX, at the start of a page as a linker places one.
make_gpu_program() {
    local id=hipv4-amdgcn-amd-amdhsa--$2 number
    install /bin/busybox "$1"
    truncate --size %4096 "$1"
    {
        printf __CLANG_OFFLOAD_BUNDLE__
        # One entry: its offset, its size and the length of its ID.
        for number in 1 128 128 ${#id}; do little_endian_u64 "$number"; done
        printf %s "$id"
    } >>"$1"
    truncate --size %4096 "$1"
}

# build_on ARCHIVE LAYOUT NAME [GFX]: the image `built` in the folder LAYOUT, which is ARCHIVE's with one more layer.
build_on() {
    local layout=$2 top=$2/top base
    tar --extract --file "$1" --directory "$layout"
    base=$(umoci list --layout "$layout")
    mkdir -m 755 "$top"
    echo "$3" >"$top/name"
    [[ -z ${4-} ]] || make_gpu_program "$top/kernels" "$4"
    chmod --recursive a+rX "$top"
    umoci insert --image "$layout:$base" --tag built --rootless "$top" /app
}
