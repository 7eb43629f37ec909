//! WGSL twins of kernel cases. Each shares its case's inputs, launch, reference and tolerance.

use std::fmt::Write;

#[derive(Clone, Copy, Debug)]
pub struct Shader {
    case: &'static str,
    /// The kernel's parameters in order, each of which becomes a storage binding.
    parameters: &'static [&'static str],
    /// It sees `i`, `global`, `local`, `group`, and 512 words of workgroup memory as `lds`.
    body: &'static str,
}

pub fn shader(case: &str) -> Option<&'static Shader> {
    SHADERS.iter().find(|shader| shader.case == case)
}

impl Shader {
    pub fn source(&self, [x, y, z]: [u32; 3]) -> String {
        let mut text = String::new();
        for (binding, parameter) in self.parameters.iter().enumerate() {
            let _ = writeln!(
                text,
                "@group(0) @binding({binding}) var<storage, read_write> {parameter};"
            );
        }
        format!(
            "{text}var<workgroup> lds: array<u32, 512>;
            @compute @workgroup_size({x}, {y}, {z})
            fn main(
                @builtin(global_invocation_id) global: vec3u, @builtin(local_invocation_id) local: vec3u,
                @builtin(workgroup_id) group: vec3u,
            ) {{
                let i = global.x;
                {}
            }}",
            self.body
        )
    }
}

const fn twin(
    case: &'static str,
    parameters: &'static [&'static str],
    body: &'static str,
) -> Shader {
    Shader {
        case,
        parameters,
        body,
    }
}

const COUNTED_WORDS: &[&str] = &[
    "a: array<u32>",
    "b: array<u32>",
    "out: array<u32>",
    "n: u32",
];
const WORDS_TO_FOURS: &[&str] = &["a: array<u32>", "b: array<u32>", "out: array<vec4u>"];
const WORDS_TO_WORDS: &[&str] = &["a: array<u32>", "out: array<u32>"];
const MATRICES: &[&str] = &["a: array<f32>", "b: array<f32>", "c: array<f32>", "n: u32"];

const SHADERS: &[Shader] = &[
    twin("int.multiply-add", COUNTED_WORDS, "if i < n { out[i] = a[i] * b[i] + a[i]; }"),
    twin("int.divide", COUNTED_WORDS, "if i < n { out[i] = a[i] / b[i]; }"),
    twin(
        "int.divide-signed",
        &["a: array<i32>", "b: array<i32>", "out: array<vec2i>"],
        "out[i] = vec2(a[i] / b[i], a[i] % b[i]);",
    ),
    twin(
        "bits.logic",
        WORDS_TO_FOURS,
        "let x = a[i]; let y = b[i];
        out[i] = vec4(x & y, x | ~y, ~(x ^ y), (x & (y >> 3)) | (y & ~(y >> 3)));",
    ),
    twin(
        "bits.shift",
        WORDS_TO_FOURS,
        "let x = a[i]; let n = b[i];
        out[i] = vec4(x << n, x >> n, u32(i32(x) >> n), (x >> n) | (x << ((32 - n) & 31)));",
    ),
    twin(
        "bits.count",
        &["a: array<u32>", "out: array<vec4u>"],
        "let x = a[i];
        out[i] = vec4(countOneBits(x), countLeadingZeros(x), firstTrailingBit(x) + 1, reverseBits(x));",
    ),
    twin("f32.add", MATRICES, "if i < n { c[i] = a[i] + b[i]; }"),
    twin("atomic.add", &["a: array<u32>", "total: atomic<u32>", "n: u32"], "if i < n { atomicAdd(&total, a[i]); }"),
    twin(
        "control.loop",
        WORDS_TO_WORDS,
        "var steps = 0u;
        for (var x = a[i]; x != 1; steps++) { x = select(x / 2, 3 * x + 1, x % 2 == 1); }
        out[i] = steps;",
    ),
    twin(
        "grid.ragged",
        &["out: array<u32>", "width: u32", "height: u32"],
        "if i < width && global.y < height { out[global.y * width + i] = global.y * 1000 + i; }",
    ),
    twin(
        "algorithm.reduce",
        WORDS_TO_WORDS,
        "lds[local.x] = a[i];
        for (var step = 128u; step > 0; step /= 2) {
            workgroupBarrier();
            if local.x < step { lds[local.x] += lds[local.x + step]; }
        }
        if local.x == 0 { out[group.x] = lds[0]; }",
    ),
    twin(
        "algorithm.sort",
        &["a: array<i32>", "out: array<i32>"],
        "var key = a[i];
        for (var run = 2u; run <= 256; run *= 2) {
            for (var gap = run / 2; gap > 0; gap /= 2) {
                lds[i] = u32(key);
                workgroupBarrier();
                let other = i32(lds[i ^ gap]);
                key = select(max(key, other), min(key, other), ((i & run) == 0) == ((i & gap) == 0));
                workgroupBarrier();
            }
        }
        out[i] = key;",
    ),
    twin(
        "algorithm.gemm",
        MATRICES,
        "if i < n && global.y < n {
            var sum = 0.0;
            for (var k = 0u; k < n; k++) { sum += a[global.y * n + k] * b[k * n + i]; }
            c[global.y * n + i] = sum;
        }",
    ),
    twin(
        "crossover.gemm",
        MATRICES,
        "var sum = 0.0;
        for (var start = 0u; start < n; start += 16) {
            lds[local.y * 16 + local.x] = bitcast<u32>(a[(start + local.y) * n + i]);
            lds[256 + local.y * 16 + local.x] = bitcast<u32>(b[global.y * n + start + local.x]);
            workgroupBarrier();
            for (var k = 0u; k < 16; k++) {
                sum += bitcast<f32>(lds[k * 16 + local.x]) * bitcast<f32>(lds[256 + local.y * 16 + k]);
            }
            workgroupBarrier();
        }
        c[global.y * n + i] = sum;",
    ),
];

#[cfg(test)]
mod tests {
    #[test]
    fn every_shader_is_the_twin_of_a_case() {
        for shader in super::SHADERS {
            assert!(
                crate::suite::named(shader.case).is_some(),
                "{}",
                shader.case
            );
        }
    }
}
