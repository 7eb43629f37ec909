//! The C functions that this library replaces. Every process on a node runs these, so those of libc go straight to
//! the kernel, with no lock or allocation, unless the call is for a GPU.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_ulong, c_void};
use std::io;
use std::sync::OnceLock;

use crate::kfd::{self, Driver, Gpu};
use crate::queue;

fn c_result(result: io::Result<c_int>) -> c_int {
    result.unwrap_or_else(|error| {
        // SAFETY: errno is this thread's own.
        unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) };
        -1
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the kernel checks the arguments.
    let real =
        unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path, flags, mode) } as c_int;
    // A device node with no driver behind it has passed the permission and cgroup checks when it fails this way.
    let allowed = real >= 0
        || matches!(
            io::Error::last_os_error().raw_os_error(),
            Some(libc::ENXIO | libc::ENODEV)
        );
    if !allowed || flags & libc::O_PATH != 0 {
        return real;
    }
    // SAFETY: the kernel has just read it as a string.
    let path = unsafe { CStr::from_ptr(path) }.to_str().unwrap_or_default();
    let minor = path
        .strip_prefix("/dev/dri/renderD")
        .and_then(|minor| minor.parse().ok());
    let opened = match (minor, Driver::running()) {
        (Some(minor), Some(driver)) => driver.open_render_node(minor),
        _ if path == "/dev/kfd" => Driver::start().and_then(Driver::open),
        _ => return real,
    };
    if real >= 0 {
        // SAFETY: opened above and given to nobody.
        unsafe { libc::close(real) };
    }
    c_result(opened)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the same contract.
    unsafe { open(path, flags, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    match (Driver::running(), kfd::command(request)) {
        // SAFETY: the caller passes the structure that the request names.
        (Some(driver), Some(command)) => {
            c_result(unsafe { driver.ioctl(command, argument) }.map(|()| 0))
        }
        // SAFETY: the kernel checks the arguments.
        _ => unsafe { libc::syscall(libc::SYS_ioctl, fd, request, argument) as c_int },
    }
}

// libdrm refuses a descriptor that is not a DRM device, so the calls that ROCr makes to it are answered here.

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize(
    fd: c_int,
    major: &mut u32,
    minor: &mut u32,
    device: &mut *const Gpu,
) -> c_int {
    let Some(gpu) = Driver::running().and_then(|driver| driver.gpu_opened_as(fd)) else {
        return -libc::ENODEV;
    };
    (*major, *minor, *device) = (3, 59, gpu);
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(_device: *const Gpu) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(device: &Gpu) -> c_int {
    Driver::running().map_or(-1, |driver| {
        c_result(driver.open_render_node(device.render_minor))
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(device: &Gpu) -> *const c_char {
    // libdrm's names live as long as the process.
    CString::new(device.model.marketing_name)
        .unwrap_or_default()
        .into_raw()
}

/// Fills the start of `amdgpu_gpu_info`: the family, the APU flag and the clock's rate in kHz.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_query_gpu_info(device: &Gpu, info: &mut [u32; 19]) -> c_int {
    *info = [0; 19];
    info[3] = match device.generation() {
        9 => 141,
        10 => 143,
        11 => 145,
        _ => 152,
    };
    info[4] = device.model.integrated.into();
    info[18] = (1_000_000 / kfd::NANOSECONDS_PER_TICK) as u32;
    0
}

/// HIP spins while it waits for a GPU. Here the GPU needs that processor, so ROCr is given the hint to block.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_signal_wait_scacquire(
    signal: u64,
    condition: u32,
    value: i64,
    timeout: u64,
    _: u32,
) -> i64 {
    type Wait = unsafe extern "C" fn(u64, u32, i64, u64, u32) -> i64;
    const BLOCKED: u32 = 0;
    static ROCR: OnceLock<Wait> = OnceLock::new();
    let wait = ROCR.get_or_init(|| {
        let rocr = loaded_library("libhsa-runtime64.so.1").expect("the caller links to ROCr");
        // SAFETY: the type is the one in hsa.h.
        *unsafe { rocr.get::<Wait>("hsa_signal_wait_scacquire") }
            .expect("every ROCr has this function")
    });
    queue::wake_all();
    // SAFETY: the caller's own arguments.
    unsafe { wait(signal, condition, value, timeout, BLOCKED) }
}

/// A library that the process has already loaded, from wherever its ROCm is. It then stays loaded.
pub fn loaded_library(name: &str) -> Option<libloading::os::unix::Library> {
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    // SAFETY: RTLD_NOLOAD runs no initialiser.
    unsafe { libloading::os::unix::Library::open(Some(name), flags) }.ok()
}
