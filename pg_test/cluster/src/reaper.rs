//! Removes a cluster when its owner lets go of it, however that happens.
//!
//! `Drop` alone would miss a `static`, Ctrl-C and SIGKILL. So a small process waits on a pipe from
//! the owner, which the kernel closes in every one of those cases.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub struct Reaper(Child);

impl Reaper {
    pub fn watch(dir: &Path, data_dir: &Path) -> Reaper {
        let child = Command::new("sh")
            .args(["-c", include_str!("reaper.sh"), "asql-reaper"])
            .args([dir, data_dir])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of the signals that a terminal sends to the owner.
            .process_group(0)
            .spawn()
            .expect("could not start the cluster's clean-up process");
        Reaper(child)
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.0.wait();
    }
}
