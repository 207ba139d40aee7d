//! A second server that replays the first.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{Conn, Db, Server, output_of};

/// A program that touches the data directory, run as the user who owns it.
fn on_data_of(server: &Server, program: &str) -> Command {
    let (mut command, owner) = (server.command(program), fs::metadata(server.dir()).unwrap());
    command.env("PGDATA", server.dir().join("data")).current_dir(server.dir()).uid(owner.uid()).gid(owner.gid());
    command
}

fn pg_ctl(server: &Server, action: &str) {
    output_of(on_data_of(server, "pg_ctl").args([action, "--wait", "--log", "server.log"]), "");
}

/// A streaming standby of `primary`'s server.
pub struct Standby {
    server: Server,
    database: String,
}

impl Standby {
    pub fn of(primary: &Db) -> Standby {
        let server = Server::private(&[]);
        let data = server.dir().join("data");
        let own_settings = fs::read(data.join("postgresql.conf")).unwrap();
        pg_ctl(&server, "stop");
        fs::remove_dir_all(&data).unwrap();
        let mut backup = on_data_of(&server, "pg_basebackup");
        backup.args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--dbname", &primary.address()]);
        output_of(backup.arg("--pgdata").arg(&data), "");
        fs::write(data.join("postgresql.conf"), own_settings).unwrap();
        pg_ctl(&server, "start");
        Standby { server, database: primary.name.clone() }
    }

    pub fn connect(&self) -> Conn {
        Conn::open(self.server.config(&self.database))
    }

    pub fn connect_as(&self, role: &str) -> Conn {
        Conn::open(self.server.config(&self.database).user(role).clone())
    }

    #[track_caller]
    pub fn catch_up(&self, primary: &Conn) {
        // A commit that waits for the disk takes all earlier ones with it.
        primary.run("SELECT pg_logical_emit_message(true, 'flush', '')");
        let position = primary.row("SELECT pg_current_wal_flush_lsn()");
        self.connect().until(&format!("pg_last_wal_replay_lsn() >= '{position}'"));
    }

    pub fn promote(&self) {
        assert!(self.connect().holds("pg_promote()"));
    }

    pub fn log(&self) -> String {
        self.server.log()
    }
}
