//! Runs one command against a throwaway cluster, and exits as that command did.

use std::env;
use std::process::ExitCode;

use asql_cluster::Cluster;

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let Some((program, args)) = args.split_first() else {
        eprintln!("usage: asql-cluster COMMAND [ARGUMENT...]");
        return ExitCode::from(2);
    };

    let cluster = Cluster::start(&[]);
    let mut command = cluster.command(program);
    command.args(args).env("ASQL_CLUSTER_DIR", cluster.dir());
    let finished = command.spawn().and_then(|mut child| {
        // Ctrl-C belongs to the command: in psql it only cancels a query.
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
        child.wait()
    });
    match finished {
        Ok(status) if status.success() => ExitCode::SUCCESS,
        Ok(status) => {
            let log = cluster.log();
            let lines: Vec<&str> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(20)..].join("\n");
            eprintln!("\n{program} failed ({status}). The server's log ends:\n{tail}");
            ExitCode::from(status.code().unwrap_or(1) as u8)
        }
        Err(error) => {
            eprintln!("could not run {program}: {error}");
            ExitCode::FAILURE
        }
    }
}
