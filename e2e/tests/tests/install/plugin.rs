//! Installing the plugin, and completing it in real shells.

use rocm_cluster_tests::assert_refused;

use crate::page::Workstation;

pub fn install_by_krew_and_by_copying(user: &Workstation) {
    assert_refused(user.attempt("kubectl rocm --version"), "unknown command");
    assert_refused(
        user.attempt("cp $CHECKOUT/dist/krew/*.tar.gz changed.tar.gz; echo >>changed.tar.gz
             kubectl krew install --manifest $CHECKOUT/dist/krew/rocm.yaml --archive changed.tar.gz"),
        "checksum does not match",
    );
    user.follow_in_checkout("Krew", 0);
    assert!(
        user.run("kubectl rocm --version; ls .krew/store/rocm/*")
            .contains("LICENSE")
    );
    assert!(user.run("kubectl __complete rocm doct").contains("doctor"));
    user.run("rm -r .krew");

    user.follow_in_checkout("The kubectl plugin", 0);
}

/// Each line is typed on a terminal, and prints what is expected only if its tabs were completed.
pub fn complete_in_each_shell(user: &Workstation) {
    let shells = [
        (
            "bash",
            ".bashrc",
            "source /usr/share/bash-completion/bash_completion",
        ),
        ("zsh", ".zshrc", ""),
        ("fish", ".config/fish/config.fish", ""),
    ];
    for (number, (shell, file, before)) in shells.into_iter().enumerate() {
        let lines = user.block("Completion", number);
        // Without its folder of generated completions, fish would start to make them from every manual page.
        user.run(&format!(
            "mkdir -p .config/fish .local/share/fish/generated_completions; cat >{file} <<'END'\n{before}\n{lines}END"
        ));
        for (typed, expected) in [
            (r"kubectl rocm doct\t--hel\t", "It changes nothing"),
            (r"kubectl rocm explain node/rad\t", "node/radeon: "),
            (r"kubectl-rocm doct\t--hel\t", "It changes nothing"),
        ] {
            let shown = user.attempt(&format!(
                r"printf '{typed}\nexit\n' | TERM=xterm timeout 150 script --quiet --command '{shell} -i' /dev/null"
            ));
            let shown = shown.unwrap_or_else(|output| output);
            assert!(shown.contains(expected), "{shell}, {typed}: {shown}");
        }
    }
}
