//! Matrix products on a HIP or CUDA device.

use bytemuck::cast_slice;

use super::{
    blas::Blas,
    device::Device,
    memory::{Memory, Pinned},
    module::Module,
};
use crate::{error::Result, interface::Gemm, kernel::Launch};

#[derive(Debug)]
pub enum Multiplier {
    Library(Blas),
    Tiled { module: Module, symbol: String },
}

pub struct DeviceGemm<'a> {
    device: Device,
    multiplier: &'a Multiplier,
    n: usize,
    matrices: [Memory; 3],
    /// Pinned, because a copy of pageable memory mostly times the CPU, and varies by half from run to run.
    on_host: [Pinned; 3],
}

impl<'a> DeviceGemm<'a> {
    pub fn new(
        device: Device,
        multiplier: &'a Multiplier,
        n: usize,
        a: &[f32],
        b: &[f32],
    ) -> Result<Self> {
        let (matrix, pinned) = (
            || Memory::new(device, n * n * 4),
            || Pinned::zeroed(device, n * n * 4),
        );
        let mut on_host = [pinned()?, pinned()?, pinned()?];
        on_host[0].copy_from_slice(cast_slice(a));
        on_host[1].copy_from_slice(cast_slice(b));
        Ok(Self {
            device,
            multiplier,
            n,
            matrices: [matrix()?, matrix()?, matrix()?],
            on_host,
        })
    }
}

impl Gemm for DeviceGemm<'_> {
    fn poison(&self) -> Result<()> {
        self.matrices[2].fill(f32::NAN.to_bits())?;
        self.device.synchronize()
    }

    fn upload(&self) -> Result<()> {
        self.matrices[0].write(&self.on_host[0])?;
        self.matrices[1].write(&self.on_host[1])
    }

    fn multiply(&self) -> Result<()> {
        match self.multiplier {
            Multiplier::Library(blas) => blas.multiply(self.n, &self.matrices),
            Multiplier::Tiled { module, symbol } => {
                let tiles = self.n as u32 / 16;
                let [a, b, c] = self.matrices.each_ref().map(|matrix| matrix.address);
                let launch = Launch::new([tiles, tiles, 1], [16, 16, 1]);
                module
                    .function(symbol)?
                    .launch(launch, None, &[a, b, c, self.n as u64])
            }
        }?;
        self.device.synchronize()
    }

    fn download(&mut self) -> Result<()> {
        self.matrices[2].read_into(&mut self.on_host[2])
    }

    fn result(&self) -> &[f32] {
        cast_slice(&self.on_host[2])
    }
}
