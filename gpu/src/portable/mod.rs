//! Vulkan and Metal, through wgpu. They show whether a GPU works when its vendor's stack does not.

#[cfg(feature = "vulkan")]
mod device;
#[cfg(feature = "vulkan")]
mod gemm;
#[cfg(feature = "vulkan")]
mod gpu;

#[cfg(feature = "vulkan")]
pub(crate) use gpu::find;

use crate::target::Backend;

pub const BUILT_IN: bool = cfg!(feature = "vulkan");
pub const BACKEND: Backend = if cfg!(target_os = "macos") {
    Backend::Metal
} else {
    Backend::Vulkan
};

#[cfg(not(feature = "vulkan"))]
pub(crate) fn find(backend: Backend) -> crate::error::Result<Box<dyn crate::interface::Gpu>> {
    Err(crate::error::Error::Absent(format!(
        "this rocm-probe was built without the {} feature",
        backend.name()
    )))
}
