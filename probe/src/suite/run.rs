//! Runs one case on a GPU. Only a worker does this.

use std::{path::Path, time::Instant};

use rocm_gpu::{Code, Error, Gpu, Kernel, Libraries, Result, Target, native::NativeGpu};

use super::harness::{
    Arena, Body, Case, Context, Expected, Kept, Options, Outcome, Status, nanoseconds, shader,
};

/// `file` holds the case's kernel or, for a runtime case, the support kernels.
pub fn case(
    gpu: &mut dyn Gpu,
    case: &Case,
    file: &Path,
    libraries: &Libraries,
    expected: &Expected,
    options: Options,
    kept: &Kept,
) -> Result<Outcome> {
    if let Body::Kernel { .. } = case.body {
        return kernel(gpu, case, file);
    }
    let gpu = NativeGpu::behind(gpu)
        .ok_or_else(|| Error::Environment(format!("only HIP and CUDA run {}", case.name)))?;
    let (device, target) = (gpu.device, &gpu.target.clone());
    let context = Context {
        device,
        target,
        libraries,
        expected,
        case,
        options,
        kept,
        support: gpu.module(file)?,
        support_file: file,
    };
    let start = Instant::now();
    let outcome = host_code(&context)?;
    Ok(Outcome {
        launch_read_ns: nanoseconds(start.elapsed()),
        ..outcome
    })
}

fn host_code(context: &Context) -> Result<Outcome> {
    match context.case.body {
        Body::Runtime(check) => check(context).map(|()| Outcome::new(Status::Pass, "")),
        Body::Driven { drive, .. } => drive(context),
        _ => Err(Error::Environment(format!(
            "{} has no host code",
            context.case.name
        ))),
    }
}

/// The case's shader on a portable back end, and elsewhere the kernel `symbol` in `file`.
pub fn code<'a>(
    case: &Case,
    target: &Target,
    file: &'a Path,
    symbol: String,
    block: [u32; 3],
) -> Code<'a> {
    match shader(case.name).filter(|_| target.backend().is_portable()) {
        Some(shader) => Code::Shader(shader.source(block)),
        None => Code::Object { file, symbol },
    }
}

fn kernel(gpu: &mut dyn Gpu, case: &Case, file: &Path) -> Result<Outcome> {
    let target = gpu.identity()?.target;
    let plan = case
        .plan(&target)
        .ok_or_else(|| Error::Environment(format!("{} has no kernel", case.name)))?;
    let arena = Arena::new(&plan);
    let output = gpu.run(&Kernel {
        code: code(case, &target, file, case.symbol(), plan.launch.block),
        launch: plan.launch,
        passes: plan.passes,
        memory: &arena.before,
        parameters: &arena.parameters,
    })?;
    Ok(Outcome {
        compile_ns: nanoseconds(output.compile_time),
        launch_read_ns: nanoseconds(output.launch_and_read_time),
        ..arena.check(&output.memory, case.tolerance).into()
    })
}
