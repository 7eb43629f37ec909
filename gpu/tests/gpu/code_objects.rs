//! Empty kernels for gfx942 from LLVM 23 and 24, which each spell the target in their own way.

use rocm_gpu::code_object::check;

#[test]
fn a_code_object_is_for_its_own_target_alone() {
    let objects: [&[u8]; 2] = [
        include_bytes!("../inputs/empty-kernel-gfx942-llvm23.o"),
        include_bytes!("../inputs/empty-kernel-gfx942-llvm24.o"),
    ];
    for code in objects {
        let is_for = |code, target: &str| check(code, &target.parse().unwrap()).is_ok();
        assert!(is_for(code, "gfx942") && is_for(code, "gfx942:sramecc+:xnack-"));
        assert!(!is_for(code, "gfx90a") && !is_for(code, "sm_90"));
        assert!(!is_for(&code[..100], "gfx942"));
    }
}
