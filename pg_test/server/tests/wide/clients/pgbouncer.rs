//! A transaction pooler, behind which one client's statements reach different backends.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use super::pipe::Pipe;
use super::{database, python, scenario};
use crate::harness::{Db, wait_until};

/// Only names the socket file, in the cluster's directory.
const PORT: &str = "6432";

struct PgBouncer(Child);

impl PgBouncer {
    fn start(db: &Db) -> PgBouncer {
        let (dir, name) = (db.server.dir(), &db.name);
        let settings = format!(
            "[databases]\n{name} = host={0} port={1} user=postgres\n\
             [pgbouncer]\nunix_socket_dir = {0}\nlisten_port = {PORT}\nauth_type = any\n\
             pool_mode = transaction\nmin_pool_size = 3\nserver_round_robin = 1\n",
            dir.display(),
            db.row("SHOW port"),
        );
        fs::write(dir.join("pgbouncer.ini"), settings).unwrap();
        // Like the server, it refuses to run as root.
        let owner = fs::metadata(dir).unwrap();
        let mut command = Command::new("/usr/sbin/pgbouncer");
        command.args(["--quiet", "pgbouncer.ini"]).current_dir(dir).uid(owner.uid()).gid(owner.gid());
        let pooler = PgBouncer(command.spawn().expect("PgBouncer is missing. Run scripts/clients."));
        let mut is_ready = db.command("pg_isready");
        is_ready.args(["--quiet", "--port", PORT]);
        wait_until("PgBouncer listens", || is_ready.status().unwrap().success());
        pooler
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn everything_works_in_transaction_mode() {
    let db = database();
    let _pooler = PgBouncer::start(&db);
    // Before 1.21, PgBouncer does not carry prepared statements from one backend to another.
    let mut command = python(&db, &["pipe.py", "--unprepared"]);
    command.env("PGPORT", PORT);
    let mut client = Pipe::start(command);
    let mut backend = || client.rows(1, "SELECT pg_backend_pid()", &[]);
    wait_until("each statement gets another backend", || backend() != backend());
    scenario::play(&db, &mut client);
}
