//! Letting a probe pod use the files that it is given. The kubelet does not relabel a device plugin's mounts.

use std::{fs, path::Path};

use rustix::fs::{XattrFlags, lsetxattr};

use crate::options::Options;

const ATTRIBUTE: &str = "security.selinux";

/// Labels `path`, and the files in it if it is a folder. It does nothing on a node without SELinux.
///
/// After a failure the probe may run even so, and says what it was refused if it does not.
pub fn share_with_containers(options: &Options, path: &Path) {
    let Some(label) = container_label(&options.host_root) else {
        return;
    };
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    for path in entries.map(|entry| entry.path()).chain([path.to_owned()]) {
        if let Err(error) = lsetxattr(&path, ATTRIBUTE, label.as_bytes(), XattrFlags::empty()) {
            tracing::warn!(path = %path.display(), %error, "setting the SELinux label {label}");
        }
    }
}

/// The label that the node's policy gives to containers' files, from the place where runtimes read it.
fn container_label(root: &Path) -> Option<String> {
    root.join("sys/fs/selinux/enforce").metadata().ok()?;
    let read = |file: &str| fs::read_to_string(root.join("etc/selinux").join(file)).ok();
    let policy = setting(&read("config")?, "SELINUXTYPE")?;
    setting(&read(&format!("{policy}/contexts/lxc_contexts"))?, "file")
}

fn setting(text: &str, name: &str) -> Option<String> {
    let mut pairs = text.lines().filter_map(|line| line.split_once('='));
    let (_, value) = pairs.find(|(key, _)| key.trim() == name)?;
    Some(value.trim().trim_matches('"').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_label_is_the_policys_own_and_there_is_none_while_selinux_is_off() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        write("etc/selinux/config", "# SELINUXTYPE=mls\nSELINUXTYPE=mcs\n");
        write(
            "etc/selinux/mcs/contexts/lxc_contexts",
            "ro_file=\"u:r:other_t:s0\"\nfile = \"u:r:shared_t:s0\"\n",
        );
        assert_eq!(container_label(root.path()), None);
        write("sys/fs/selinux/enforce", "1");
        assert_eq!(container_label(root.path()).unwrap(), "u:r:shared_t:s0");
    }
}
