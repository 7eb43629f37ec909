//! The HIP runtime and the CUDA driver.

use std::ffi::{c_char, c_void};

use super::table::{Handle, table};
use crate::{
    error::Result,
    libraries::{Libraries, Library},
};

/// Error codes, which the two share.
pub const INVALID_VALUE: i32 = 1;
pub const INVALID_DEVICE: i32 = 101;
pub const INVALID_IMAGE: i32 = 200;
pub const NO_BINARY_FOR_GPU: i32 = 209;
pub const NOT_FOUND: i32 = 500;

/// Where `gcnArchName` lies in `hipDeviceProp_t`, in ROCm 5 and since.
pub const ARCH_NAME_OFFSET: usize = 396;
pub const ARCH_NAME_OFFSET_R0600: usize = 1160;

table! {
    /// Device addresses are `u64`, and devices are their ordinals.
    Runtime, out_of_memory = [2, 2];
    init(flags: u32) = ["hipInit", "cuInit"];
    version(version: *mut i32) = ["hipRuntimeGetVersion", "cuDriverGetVersion"];
    last_error() = ["hipGetLastError", ""];
    peek_at_last_error() = ["hipPeekAtLastError", ""];

    device_count(count: *mut i32) = ["hipGetDeviceCount", "cuDeviceGetCount"];
    device(device: *mut i32, ordinal: i32) = ["hipDeviceGet", "cuDeviceGet"];
    select_device(device: i32) = ["hipSetDevice", ""];
    selected_device(device: *mut i32) = ["hipGetDevice", "cuCtxGetDevice"];
    device_name(name: *mut u8, length: i32, device: i32) = ["hipDeviceGetName", "cuDeviceGetName"];
    bus_id(text: *mut u8, length: i32, device: i32) = ["hipDeviceGetPCIBusId", "cuDeviceGetPCIBusId"];
    total_memory(bytes: *mut usize, device: i32) = ["hipDeviceTotalMem", "cuDeviceTotalMem_v2"];
    attribute(value: *mut i32, attribute: i32, device: i32) = ["hipDeviceGetAttribute", "cuDeviceGetAttribute"];
    properties(properties: *mut u64, device: i32) = ["hipGetDeviceProperties", ""];
    properties_r0600(properties: *mut u64, device: i32) = ["hipGetDevicePropertiesR0600", ""];
    synchronize() = ["hipDeviceSynchronize", "cuCtxSynchronize"];
    can_access_peer(can: *mut i32, device: i32, peer: i32) = ["hipDeviceCanAccessPeer", ""];
    enable_peer_access(peer: i32, flags: u32) = ["hipDeviceEnablePeerAccess", ""];

    retain_context(context: *mut Handle, device: i32) = ["hipDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRetain"];
    set_context(context: Handle) = ["hipCtxSetCurrent", "cuCtxSetCurrent"];
    current_context(context: *mut Handle) = ["hipCtxGetCurrent", "cuCtxGetCurrent"];
    push_context(context: Handle) = ["hipCtxPushCurrent", "cuCtxPushCurrent_v2"];
    pop_context(context: *mut Handle) = ["hipCtxPopCurrent", "cuCtxPopCurrent_v2"];

    allocate(address: *mut u64, bytes: usize) = ["hipMalloc", "cuMemAlloc_v2"];
    free(address: u64) = ["hipFree", "cuMemFree_v2"];
    allocate_pinned(address: *mut *mut u8, bytes: usize, flags: u32) = ["hipHostMalloc", "cuMemHostAlloc"];
    free_pinned(address: *mut u8) = ["hipHostFree", "cuMemFreeHost"];
    memory_info(free: *mut usize, total: *mut usize) = ["hipMemGetInfo", "cuMemGetInfo_v2"];
    upload(to: u64, from: *const u8, bytes: usize) = ["hipMemcpyHtoD", "cuMemcpyHtoD_v2"];
    download(to: *mut u8, from: u64, bytes: usize) = ["hipMemcpyDtoH", "cuMemcpyDtoH_v2"];
    copy(to: u64, from: u64, bytes: usize) = ["hipMemcpyDtoD", "cuMemcpyDtoD_v2"];
    copy_by_kind(to: u64, from: u64, bytes: usize, kind: i32) = ["hipMemcpy", ""];
    copy_peer(to: u64, to_device: i32, from: u64, from_device: i32, bytes: usize) = ["hipMemcpyPeer", ""];
    upload_async(to: u64, from: *const u8, bytes: usize, stream: Handle) = ["hipMemcpyHtoDAsync", "cuMemcpyHtoDAsync_v2"];
    download_async(to: *mut u8, from: u64, bytes: usize, stream: Handle) = ["hipMemcpyDtoHAsync", "cuMemcpyDtoHAsync_v2"];
    copy_async(to: u64, from: u64, bytes: usize, stream: Handle) = ["hipMemcpyDtoDAsync", "cuMemcpyDtoDAsync_v2"];
    fill_8(to: u64, value: u8, count: usize) = ["hipMemsetD8", "cuMemsetD8_v2"];
    fill_32(to: u64, value: u32, count: usize) = ["hipMemsetD32", "cuMemsetD32_v2"];
    fill_32_async(to: u64, value: u32, count: usize, stream: Handle) = ["hipMemsetD32Async", "cuMemsetD32Async"];

    create_stream(stream: *mut Handle, flags: u32) = ["hipStreamCreateWithFlags", "cuStreamCreate"];
    destroy_stream(stream: Handle) = ["hipStreamDestroy", "cuStreamDestroy_v2"];
    synchronize_stream(stream: Handle) = ["hipStreamSynchronize", "cuStreamSynchronize"];
    query_stream(stream: Handle) = ["hipStreamQuery", "cuStreamQuery"];
    wait_for_event(stream: Handle, event: Handle, flags: u32) = ["hipStreamWaitEvent", "cuStreamWaitEvent"];
    create_event(event: *mut Handle, flags: u32) = ["hipEventCreateWithFlags", "cuEventCreate"];
    destroy_event(event: Handle) = ["hipEventDestroy", "cuEventDestroy_v2"];
    record_event(event: Handle, stream: Handle) = ["hipEventRecord", "cuEventRecord"];
    synchronize_event(event: Handle) = ["hipEventSynchronize", "cuEventSynchronize"];
    elapsed(milliseconds: *mut f32, start: Handle, end: Handle) = ["hipEventElapsedTime", "cuEventElapsedTime"];

    load_module(module: *mut Handle, image: *const u8) = ["hipModuleLoadData", "cuModuleLoadData"];
    load_module_file(module: *mut Handle, path: *const c_char) = ["hipModuleLoad", "cuModuleLoad"];
    unload_module(module: Handle) = ["hipModuleUnload", "cuModuleUnload"];
    function(function: *mut Handle, module: Handle, name: *const c_char) = ["hipModuleGetFunction", "cuModuleGetFunction"];
    launch(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: Handle, parameters: *mut *mut c_void, extra: *mut *mut c_void
    ) = ["hipModuleLaunchKernel", "cuLaunchKernel"];
}

impl Runtime {
    pub(super) fn load(libraries: &Libraries) -> Result<&'static Self> {
        Ok(Self::bind(
            libraries.load(Library::Runtime)?,
            libraries.is_hip(),
        ))
    }
}
