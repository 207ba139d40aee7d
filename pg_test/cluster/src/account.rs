//! The operating-system user that the server runs as. PostgreSQL refuses to run as root.

use std::env;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::programs;

pub enum Account {
    Caller,
    Unprivileged { uid: u32, gid: u32 },
}

impl Account {
    pub fn for_server() -> Account {
        if id(&["-u"]) != Some(0) {
            return Account::Caller;
        }
        ["postgres", "nobody"]
            .into_iter()
            .find_map(|user| Some(Account::Unprivileged { uid: id(&["-u", user])?, gid: id(&["-g", user])? }))
            .expect("as root, the server needs a user named postgres or nobody")
    }

    pub fn temp_dir(&self) -> PathBuf {
        match self {
            Account::Caller => env::temp_dir(),
            // Root's own TMPDIR is often closed to everyone else.
            Account::Unprivileged { .. } => "/tmp".into(),
        }
    }

    pub fn give(&self, path: &Path) {
        if let Account::Unprivileged { uid, gid } = *self {
            chown(path, Some(uid), Some(gid)).expect("could not give the server its directory");
        }
    }

    pub fn run_as(&self, command: &mut Command) {
        if let Account::Unprivileged { uid, gid } = *self {
            command.uid(uid).gid(gid);
        }
    }
}

fn id(args: &[&str]) -> Option<u32> {
    let printed = programs::output(Command::new("id").args(args)).ok()?;
    printed.parse().ok()
}
