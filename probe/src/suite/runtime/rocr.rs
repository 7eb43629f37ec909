//! What ROCr, beneath HIP, says of the same device.

use std::fs;

use rocm_gpu::{
    Error, Result,
    code_object::is_isa_of,
    native::hsa::{Agent, Hsa},
    require,
};

use crate::suite::harness::{Case, Context};

pub const CASES: &[Case] = &[
    Case::api(
        "rocr.agents",
        "ROCr has HIP's devices, with the name, wavefront size and compute units expected",
        agents,
    )
    .hip_only(),
    Case::api(
        "rocr.isas",
        "The agent runs the ISA that HIP compiles for",
        isas,
    )
    .hip_only(),
    Case::api(
        "rocr.symbols",
        "An executable lists its kernels, with the size of their arguments",
        symbols,
    )
    .hip_only(),
];

fn first_agent(context: &Context) -> Result<(&'static Hsa, Agent)> {
    let hsa = Hsa::load(context.libraries)?;
    let agent = hsa
        .gpus()?
        .into_iter()
        .next()
        .ok_or_else(|| Error::Wrong("ROCr has no GPU agent".into()))?;
    Ok((hsa, agent))
}

fn agents(
    context @ Context {
        device,
        target,
        expected,
        ..
    }: &Context,
) -> Result<()> {
    let (
        hsa,
        Agent {
            name,
            wave_size,
            compute_units,
            ..
        },
    ) = first_agent(context)?;
    let (agents, devices) = (hsa.gpus()?.len(), device.count()?);
    require!(
        agents as i32 == devices,
        "ROCr has {agents} GPUs, and HIP {devices}"
    );
    require!(
        name == target.processor(),
        "the agent is {name}, and HIP's device {target}"
    );
    require!(
        wave_size == target.wave_size(),
        "the agent's wavefronts have {wave_size} lanes"
    );
    let expected = expected
        .sysfs
        .as_ref()
        .map_or(compute_units, |sysfs| sysfs.platform.compute_units);
    require!(
        compute_units == expected,
        "the agent has {compute_units} compute units, and sysfs {expected}"
    );
    Ok(())
}

fn isas(context @ Context { target, .. }: &Context) -> Result<()> {
    let (hsa, agent) = first_agent(context)?;
    let names = hsa.isa_names(&agent)?;
    require!(
        names.iter().any(|name| is_isa_of(name, target)),
        "{target} is not among {names:?}"
    );
    Ok(())
}

fn symbols(context: &Context) -> Result<()> {
    let (hsa, agent) = first_agent(context)?;
    let code =
        fs::read(context.support_file).map_err(|error| Error::Environment(error.to_string()))?;
    let kernels = hsa.kernels(&agent, &code)?;
    for (name, least_bytes) in [
        ("support_empty.kd", 0),
        ("support_affine.kd", 20),
        ("support_gemm.kd", 28),
    ] {
        let bytes = kernels
            .iter()
            .find(|(found, _)| found == name)
            .map(|(_, bytes)| *bytes);
        require!(
            bytes >= Some(least_bytes),
            "{name} should take at least {least_bytes} bytes, and takes {bytes:?}"
        );
    }
    Ok(())
}
