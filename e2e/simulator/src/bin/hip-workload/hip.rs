//! The ROCm in `ROCM_PATH`, or else in /opt/rocm or /usr, and its HIP runtime.

use std::error::Error;
use std::ffi::{CStr, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::{env, fmt};

use libloading::Library;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;
pub type Handle = *mut c_void;

/// The size of `hipDeviceProp_tR0600`, and where its `gcnArchName` is.
const PROPERTIES_BYTES: usize = 1472;
const ARCHITECTURE_OFFSET: usize = 1160;

/// Calls a function of a library, and fails with its name unless it returns 0.
macro_rules! call {
    ($library:expr, $name:literal($($argument:expr => $type:ty),*)) => {
        // SAFETY: the types are those in ROCm's headers.
        match unsafe { $library.get::<unsafe extern "C" fn($($type),*) -> i32>($name)?($($argument),*) } {
            0 => {}
            code => return Err(format!("{} failed with error {code}", $name).into()),
        }
    };
}
pub(crate) use call;

/// Loads a library of any major version. Its threads outlive `main`, so it is never unloaded.
pub fn load(name: &str) -> Result<&'static Library> {
    let installs = match env::var_os("ROCM_PATH") {
        Some(named) => vec![PathBuf::from(named)],
        None => vec!["/opt/rocm".into(), "/usr".into()],
    };
    let prefix = format!("{name}.so.");
    let file = installs
        .iter()
        .flat_map(|install| ["lib", "lib/x86_64-linux-gnu"].map(|folder| install.join(folder)))
        .flat_map(|folder| folder.read_dir().into_iter().flatten().flatten())
        .find(|file| file.file_name().to_string_lossy().starts_with(&prefix))
        .ok_or_else(|| format!("there is no {name} in {installs:?}"))?;
    // SAFETY: this is one of ROCm's libraries.
    let library = unsafe { Library::new(file.path()) }
        .map_err(|error| format!("cannot load {name}: {error:?}"))?;
    Ok(Box::leak(Box::new(library)))
}

pub struct Gpu {
    index: i32,
    /// Such as `gfx942:sramecc+:xnack-`.
    pub target: String,
    address: String,
}

impl fmt::Display for Gpu {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let gfx = self.target.split(':').next().unwrap_or_default();
        write!(out, "{gfx} {}", self.address)
    }
}

#[derive(Clone, Copy)]
pub struct Hip {
    pub library: &'static Library,
}

impl Hip {
    pub fn load() -> Result<Self> {
        load("libamdhip64").map(|library| Self { library })
    }

    pub fn gpus(self) -> Result<Vec<Gpu>> {
        let mut count = 0;
        call!(self.library, "hipGetDeviceCount"(&mut count => &mut i32));
        (0..count).map(|index| self.gpu(index)).collect()
    }

    fn gpu(self, index: i32) -> Result<Gpu> {
        let (mut properties, mut address) = ([0; PROPERTIES_BYTES], [0; 32]);
        call!(self.library, "hipGetDevicePropertiesR0600"(properties.as_mut_ptr() => *mut u8, index => i32));
        call!(self.library, "hipDeviceGetPCIBusId"(address.as_mut_ptr() => *mut u8, 32 => i32, index => i32));
        let text = |bytes| Result::Ok(CStr::from_bytes_until_nul(bytes)?.to_str()?.to_owned());
        Ok(Gpu {
            index,
            target: text(&properties[ARCHITECTURE_OFFSET..])?,
            address: text(&address)?,
        })
    }

    pub fn select(self, gpu: &Gpu) -> Result<()> {
        call!(self.library, "hipSetDevice"(gpu.index => i32));
        Ok(())
    }

    /// Copies `a` and `b` to the GPU, has `compute` fill a third buffer of `count` elements, and returns that.
    pub fn compute<T: Copy + Default>(
        self,
        [a, b]: [&[T]; 2],
        count: usize,
        compute: impl Fn(&[Handle; 3]) -> Result<()>,
    ) -> Result<Vec<T>> {
        let mut output = vec![T::default(); count];
        let mut buffers = [null_mut(); 3];
        for (buffer, values) in buffers.iter_mut().zip([a, b, &output]) {
            let bytes = size_of_val(values);
            call!(self.library, "hipMalloc"(buffer => &mut Handle, bytes => usize));
            call!(self.library, "hipMemcpyHtoD"(*buffer => Handle, values.as_ptr() => *const T, bytes => usize));
        }
        compute(&buffers)?;
        let bytes = size_of_val(&output[..]);
        call!(self.library, "hipMemcpyDtoH"(output.as_mut_ptr() => *mut T, buffers[2] => Handle, bytes => usize));
        for buffer in buffers {
            call!(self.library, "hipFree"(buffer => Handle));
        }
        Ok(output)
    }
}
