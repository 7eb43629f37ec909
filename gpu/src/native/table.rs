//! Turns declarations into tables of a library's functions.

use std::ffi::{CStr, c_void};

use crate::error::Result;

/// A context, module, stream or the like, which only its library looks into.
pub type Handle = *mut c_void;

/// One function of a table, for the test that compares it with AMD's headers.
#[derive(Clone, Copy, Debug)]
pub struct Declaration {
    pub name: &'static str,
    pub parameter_sizes: &'static [usize],
}

/// The text before the first NUL of a buffer that a library filled.
pub fn text_in(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// Declares C functions that return 0 for success, each with AMD's name and NVIDIA's. "" stands for none.
///
/// A function that the library lacks is an error when it is called, so one table serves many releases.
macro_rules! table {
    (
        $(#[$about:meta])* $table:ident, out_of_memory = $exhausted:expr;
        $($function:ident($($parameter:ident: $type:ty),*) = $names:expr;)*
    ) => {
        $(#[$about])*
        #[derive(Debug)]
        pub struct $table {
            vendor: usize,
            $($function: Option<unsafe extern "C" fn($($type),*) -> i32>,)*
        }

        #[allow(clippy::too_many_arguments)]
        impl $table {
            #[allow(dead_code)]
            pub const AMD_DECLARATIONS: &[$crate::native::table::Declaration] = &[
                $($crate::native::table::Declaration { name: $names[0], parameter_sizes: &[$(size_of::<$type>()),*] },)*
            ];

            fn bind(library: &'static libloading::Library, is_hip: bool) -> &'static Self {
                let vendor = usize::from(!is_hip);
                // SAFETY: the declared types are those of the vendors' headers, and the library stays loaded.
                let table = unsafe { Self { vendor, $($function: library.get($names[vendor]).ok().map(|f| *f),)* } };
                Box::leak(Box::new(table))
            }

            $(pub(super) unsafe fn $function(&self, $($parameter: $type),*) -> $crate::error::Result<()> {
                use $crate::error::Error;
                let name = $names[self.vendor];
                let function = self.$function.ok_or_else(|| Error::MissingFunction(name.into()))?;
                // SAFETY: the caller keeps the C function's contract.
                match unsafe { function($($parameter),*) } {
                    0 => Ok(()),
                    code if code == $exhausted[self.vendor] => Err(Error::Exhausted(name.into())),
                    code => Err(Error::Call { function: name.into(), code }),
                }
            })*
        }
    };
}
pub(super) use table;

/// Returns what a C function stores through its output parameter.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&raw mut value)?;
    Ok(value)
}
