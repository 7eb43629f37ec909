//! Modules and launches.

use rocm_gpu::{
    Launch, Result,
    native::{Memory, Module, runtime::NOT_FOUND},
};

use super::helpers::{WORDS, affine, data, refused_with, same};
use crate::suite::harness::{Case, Context};

pub const CASES: &[Case] = &[
    Case::api(
        "api.module-from-memory",
        "A kernel of a module loaded from memory runs by parameter array",
        from_memory,
    ),
    Case::api(
        "api.module-from-file",
        "A kernel of a module loaded from a file runs",
        from_file,
    ),
    Case::api(
        "api.function-lookup",
        "Each kernel of a module is found by name, and no other",
        lookup,
    ),
    Case::api(
        "api.launch-packed",
        "A launch takes its arguments as one packed buffer",
        packed,
    ),
    Case::api(
        "api.launch-order",
        "Kernels of two modules run in order on the default stream",
        order,
    ),
];

fn run_in_turn(context: &Context, modules: &[&Module]) -> Result<()> {
    let mut expected = data("modules");
    let memory = Memory::holding(context.device, &expected)?;
    (0..)
        .zip(modules)
        .try_for_each(|(step, module)| affine(module, None, &memory, &mut expected, step))?;
    same("the kernels' output", &memory.read()?, &expected)
}

fn from_memory(context: &Context) -> Result<()> {
    run_in_turn(context, &[context.support])
}

fn from_file(context: &Context) -> Result<()> {
    run_in_turn(
        context,
        &[&Module::from_file(context.device, context.support_file)?],
    )
}

fn order(context: &Context) -> Result<()> {
    run_in_turn(
        context,
        &[
            context.support,
            &Module::from_file(context.device, context.support_file)?,
        ]
        .repeat(3),
    )
}

fn lookup(Context { support, .. }: &Context) -> Result<()> {
    for name in ["support_empty", "support_affine", "support_gemm"] {
        support.function(name)?;
    }
    refused_with(
        "looking up a kernel that is not there",
        support.function("support_"),
        NOT_FOUND,
    )
}

fn packed(
    Context {
        device, support, ..
    }: &Context,
) -> Result<()> {
    let values = data("packed");
    let memory = Memory::holding(*device, &values)?;
    let mut arguments = [
        &memory.address().to_le_bytes(),
        bytemuck::cast_slice(&[5, 9, WORDS as u32]),
    ]
    .concat();
    support
        .function("support_affine")?
        .launch_packed(Launch::threads(WORDS), &mut arguments)?;
    let expected: Vec<_> = values
        .iter()
        .map(|value| value.wrapping_mul(5).wrapping_add(9))
        .collect();
    same("the kernel's output", &memory.read()?, &expected)
}
