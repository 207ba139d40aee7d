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
