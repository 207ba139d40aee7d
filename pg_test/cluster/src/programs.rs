//! Finds and runs the programs of the PostgreSQL installation under test.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub static BIN_DIR: LazyLock<PathBuf> = LazyLock::new(|| {
    let pg_config = env::var_os("PG_CONFIG").unwrap_or_else(|| "pg_config".into());
    output(Command::new(pg_config).arg("--bindir"))
        .unwrap_or_else(|failure| panic!("{failure}\nSet PG_CONFIG to a working pg_config."))
        .into()
});

/// `program`, looked up in `bin_dir` first, with nothing in its environment that could
/// point it at one of the user's own servers.
pub fn command(bin_dir: &Path, program: &str) -> Command {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([bin_dir.to_owned()].into_iter().chain(env::split_paths(&inherited)))
        .expect("PostgreSQL's bindir cannot be put on PATH");
    let installed = bin_dir.join(program);
    let mut command = Command::new(if installed.is_file() { installed } else { program.into() });
    command.env("PATH", path);
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"PG") {
            command.env_remove(name);
        }
    }
    command
}

/// What `command` printed, trimmed, or a description of how it failed.
pub fn output(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("could not run {program}: {error}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        Ok(stdout.trim().to_owned())
    } else {
        let stderr = String::from_utf8_lossy(&output.stderr);
        Err(format!("{program} failed ({}):\n{stdout}{stderr}", output.status))
    }
}
