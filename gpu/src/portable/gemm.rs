//! Matrix products by shader.

use bytemuck::{cast_slice, cast_slice_mut};
use wgpu::Buffer;

use super::device::{Device, Program};
use crate::{error::Result, interface::Gemm};

pub(super) struct ShaderGemm<'a> {
    gpu: &'a Device,
    program: Program,
    matrices: [Buffer; 3],
    on_host: [Vec<f32>; 3],
    n: usize,
}

impl<'a> ShaderGemm<'a> {
    pub fn new(gpu: &'a Device, source: &str, n: usize, a: &[f32], b: &[f32]) -> Self {
        let on_host = [a.to_vec(), b.to_vec(), vec![0.0; n * n]];
        let matrices = [(); 3].map(|()| gpu.storage(n * n * 4));
        let size = gpu.storage_holding(&(n as u32).to_le_bytes());
        let bindings = matrices
            .iter()
            .chain([&size])
            .map(Buffer::as_entire_buffer_binding)
            .collect();
        Self {
            gpu,
            program: gpu.program(source, bindings),
            matrices,
            on_host,
            n,
        }
    }
}

impl Gemm for ShaderGemm<'_> {
    fn poison(&self) -> Result<()> {
        self.gpu.queue.write_buffer(
            &self.matrices[2],
            0,
            cast_slice(&vec![f32::NAN; self.n * self.n]),
        );
        self.gpu.submit(|_| ())
    }

    fn upload(&self) -> Result<()> {
        self.gpu
            .queue
            .write_buffer(&self.matrices[0], 0, cast_slice(&self.on_host[0]));
        self.gpu
            .queue
            .write_buffer(&self.matrices[1], 0, cast_slice(&self.on_host[1]));
        Ok(())
    }

    fn multiply(&self) -> Result<()> {
        let tiles = self.n as u32 / 16;
        self.gpu.dispatch(&self.program, [tiles, tiles, 1])
    }

    fn download(&mut self) -> Result<()> {
        self.gpu
            .read(&self.matrices[2], cast_slice_mut(&mut self.on_host[2]))
    }

    fn result(&self) -> &[f32] {
        &self.on_host[2]
    }
}
