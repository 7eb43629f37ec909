//! Our declarations of AMD's functions, against AMD's own headers and libraries.

use std::{
    env,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use rocm_gpu::native::{
    Attribute, Compiler, Declaration,
    hsa::{self, Hsa},
    runtime::{self, Runtime},
};

const SINCE_ROCM_6: &str = "hipGetDevicePropertiesR0600";

const PREAMBLE: &str = "
#include <cstddef>
#include <type_traits>
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
template <size_t... Sizes> struct Signature {};
// Our tables take every result for a 32-bit status, and pass no argument in a floating-point register.
template <class R, class... P>
std::enable_if_t<sizeof(R) == 4 && (!std::is_floating_point_v<P> && ...), Signature<sizeof(P)...>> of(R (*)(P...));
";

/// Something that `e2e/install-tools` installs.
fn tool(name: &str) -> PathBuf {
    let tools = env::var_os("ROCM_CONTRACT_TOOLS").map(PathBuf::from);
    tools
        .unwrap_or_else(|| env::home_dir().unwrap().join(".cache/rocm-contract"))
        .join(name)
}

fn declarations() -> impl Iterator<Item = &'static Declaration> {
    [
        Runtime::AMD_DECLARATIONS,
        Compiler::AMD_DECLARATIONS,
        Hsa::AMD_DECLARATIONS,
    ]
    .into_iter()
    .flatten()
}

fn headers_agree(assertions: &str) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("check.cpp");
    fs::write(&source, format!("{PREAMBLE}{assertions}")).unwrap();
    let mut command = Command::new("c++");
    // Without HIP's template overloads, each name is one function.
    command.args([
        "-std=c++17",
        "-fsyntax-only",
        "-w",
        "-D__HIP_PLATFORM_AMD__",
        "-D__HIP_DISABLE_CPP_FUNCTIONS__",
    ]);
    command
        .arg("-I")
        .arg(tool("hip-5.7.1/usr/include"))
        .arg("-I")
        .arg(tool("rocm-6.3.3/include"));
    let output = command.arg(source).output().unwrap();
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

fn signature(name: &str, sizes: &[usize]) -> String {
    let sizes = sizes
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ");
    format!(
        "static_assert(std::is_same_v<decltype(of({name})), Signature<{sizes}>>, \"{name}\");\n"
    )
}

#[test]
fn parameters_and_constants_match_the_headers() {
    let functions = declarations().filter(|function| function.name != SINCE_ROCM_6);
    let mut assertions: String = functions
        .map(|function| signature(function.name, function.parameter_sizes))
        .collect();
    let others = [
        ("hipErrorInvalidValue", runtime::INVALID_VALUE),
        ("hipErrorInvalidDevice", runtime::INVALID_DEVICE),
        ("hipErrorInvalidImage", runtime::INVALID_IMAGE),
        ("hipErrorNoBinaryForGpu", runtime::NO_BINARY_FOR_GPU),
        ("hipErrorNotFound", runtime::NOT_FOUND),
        (
            "offsetof(hipDeviceProp_t, gcnArchName)",
            runtime::ARCH_NAME_OFFSET.try_into().unwrap(),
        ),
    ];
    let attributes = Attribute::ALL.map(|attribute| (attribute.0, attribute.1));
    for (name, value) in hsa::CONSTANTS.iter().chain(&attributes).chain(&others) {
        writeln!(assertions, "static_assert({name} == {value});").unwrap();
    }
    headers_agree(&assertions).unwrap_or_else(|errors| panic!("{errors}"));
}

#[test]
fn a_wrong_declaration_is_noticed() {
    assert!(
        headers_agree(&signature("hipMalloc", &[8, 4]))
            .unwrap_err()
            .contains("static assertion failed")
    );
}

#[test]
fn rocm_5_and_6_export_every_function() {
    let exports = |library: &Path| {
        let listed = Command::new("nm")
            .args(["-D", "--defined-only"])
            .arg(library)
            .output();
        String::from_utf8(listed.unwrap().stdout).unwrap()
    };
    let of_6 = ["libamdhip64.so", "libhiprtc.so", "libhsa-runtime64.so"]
        .map(|name| exports(&tool("rocm-6.3.3/lib").join(name)));
    let of_5 = exports(&tool("hip-5.7.1/usr/lib/x86_64-linux-gnu/libamdhip64.so.5"));
    let has = |exports: &str, name: &str| exports.split([' ', '@', '\n']).any(|word| word == name);
    for Declaration { name, .. } in declarations() {
        assert!(
            of_6.iter().any(|exports| has(exports, name)),
            "ROCm 6.3 has no {name}"
        );
        assert!(
            has(&of_5, name) || name.starts_with("hsa_") || *name == SINCE_ROCM_6,
            "HIP 5.7 has no {name}"
        );
    }
}
