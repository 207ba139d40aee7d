//! An nginx on a loopback port, which accepts every request and logs its path.

use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use super::{POLL, Running};
use crate::Result;

/// Several times the `flush` of nginx.conf.
const LOG_DELAY: Duration = Duration::from_millis(500);

pub struct Nginx {
    address: SocketAddr,
    log: PathBuf,
    _process: Running,
}

impl Nginx {
    pub fn start(dir: &Path) -> Result<Nginx> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        fs::create_dir(dir)?;
        fs::write(dir.join("nginx.conf"), include_str!("nginx.conf").replace("{address}", &address.to_string()))?;
        let spawned = Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir).spawn();
        let mut process = Running(spawned.map_err(|error| format!("could not run nginx: {error}"))?);
        while TcpStream::connect(address).is_err() {
            if let Some(status) = process.0.try_wait()? {
                return Err(format!("nginx did not start ({status})").into());
            }
            thread::sleep(POLL);
        }
        Ok(Nginx { address, log: dir.join("paths.log"), _process: process })
    }

    pub fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The rate of a plain load generator, which stores nothing.
    pub fn load(&self, requests: u32) -> Result<f64> {
        let body = self.log.with_file_name("body.json");
        fs::write(&body, r#"{"key": 1, "items": 1, "packed": true}"#)?;
        let mut ab = Command::new("ab");
        ab.args(["-k", "-c", "16", "-T", "application/json", "-n", &requests.to_string(), "-p"]).arg(body);
        let printed = String::from_utf8(ab.arg(format!("{}/parcels/1", self.origin())).output()?.stdout)?;
        let figure = |label| {
            let rest = printed.lines().find_map(|line| line.strip_prefix(label))?;
            rest.split_whitespace().next()?.parse::<f64>().ok()
        };
        match (figure("Failed requests:"), figure("Requests per second:")) {
            (Some(0.0), Some(rate)) => Ok(rate),
            _ => Err(format!("ab did not run cleanly:\n{printed}").into()),
        }
    }

    pub fn check_one_request_per_path(&self, expected: usize) -> Result<()> {
        thread::sleep(LOG_DELAY);
        let log = fs::read_to_string(&self.log)?;
        let (requests, paths) = (log.lines().count(), log.lines().collect::<HashSet<_>>().len());
        if [requests, paths] != [expected; 2] {
            return Err(format!("{expected} webhooks arrived as {requests} requests, for {paths} paths").into());
        }
        Ok(())
    }
}
