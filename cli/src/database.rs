//! Connects as psql would, and stores the secret.

use std::env;
use std::path::Path;

use postgres::config::{Host, SslMode};
use postgres::types::Type;
use postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Result, tls};

/// Where packaged and self-built servers put their socket.
const SOCKET_DIRECTORIES: &str = "/var/run/postgresql,/tmp";

pub fn connect(dbname: Option<&str>) -> Result<Client> {
    let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
    let config = configure(dbname.unwrap_or(""), variable)?;
    let mut client = if config.get_ssl_mode() == SslMode::Disable {
        // The TLS connector insists on a host name even when unused, and a socket has none.
        config.connect(NoTls)?
    } else {
        let roots = variable("PGSSLROOTCERT").filter(|file| file != "system");
        config.connect(MakeRustlsConnect::new(tls::config(roots.as_deref().map(Path::new))?))?
    };
    if client.query_opt("SELECT FROM pg_catalog.pg_extension WHERE extname = 'asql'", &[])?.is_none() {
        return Err("the database lacks the asql extension; name another with --dbname, or CREATE EXTENSION".into());
    }
    Ok(client)
}

pub fn store(client: &mut Client, name: &str, value: &str) -> Result<()> {
    // A server may log parameters. Only a privileged role can turn off the second setting.
    client.batch_execute("SET log_parameter_max_length_on_error = 0")?;
    let _ = client.batch_execute("SET log_parameter_max_length = 0");
    // The server infers no parameter types for a utility statement.
    let statement = format!("CREATE OR REPLACE SECRET \"{}\" AS $1", name.replace('"', "\"\""));
    client.query_typed(&statement, &[(&value, Type::TEXT)])?;
    Ok(())
}

/// The driver reads no environment, so this fills in what `dbname` leaves out.
fn configure(dbname: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Config> {
    let is_name = !dbname.is_empty() && !dbname.contains('=') && !dbname.contains("://");
    let mut config: Config = if is_name { Config::new().dbname(dbname).clone() } else { dbname.parse()? };

    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        for host in variable("PGHOST").as_deref().unwrap_or(SOCKET_DIRECTORIES).split(',') {
            config.host(host);
        }
    }
    if let ([], Some(ports)) = (config.get_ports(), variable("PGPORT")) {
        for port in ports.split(',') {
            config.port(port.parse().map_err(|_| "PGPORT is not a port number")?);
        }
    }
    if let (None, Some(name)) = (config.get_dbname(), variable("PGDATABASE")) {
        config.dbname(&name);
    }
    if let (None, Some(user)) = (config.get_user(), variable("PGUSER")) {
        config.user(&user);
    }
    if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
        config.password(password);
    }
    if let (None, Some(options)) = (config.get_options(), variable("PGOPTIONS")) {
        config.options(&options);
    }

    let wants_tls = match config.get_ssl_mode() {
        SslMode::Prefer => variable("PGSSLMODE").is_some_and(|mode| mode == "require" || mode.starts_with("verify")),
        mode => mode == SslMode::Require,
    };
    // The token leaves this machine only encrypted. Here, a self-signed certificate should not stand in the way.
    let is_local = config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(|ip| ip.is_loopback());
    let is_socket = matches!(config.get_hosts(), [Host::Unix(_), ..]);
    config.ssl_mode(if is_local && (is_socket || !wants_tls) { SslMode::Disable } else { SslMode::Require });
    Ok(config)
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => matches!(name.as_str(), "127.0.0.1" | "::1" | "localhost"),
        Host::Unix(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(dbname: &str, variables: &[(&str, &str)]) -> Config {
        configure(dbname, |name| variables.iter().find(|(found, _)| *found == name).map(|(_, value)| (*value).into()))
            .unwrap()
    }

    #[test]
    fn the_environment_fills_in_what_is_left_out() {
        let variables = [("PGHOST", "/sockets"), ("PGPORT", "7"), ("PGUSER", "ann"), ("PGDATABASE", "other")];
        for dbname in ["shop", "dbname=shop", "postgresql:///shop"] {
            let config = config(dbname, &variables);
            assert_eq!(config.get_hosts(), [Host::Unix("/sockets".into())]);
            assert_eq!(config.get_ports(), [7]);
            assert_eq!((config.get_user(), config.get_dbname()), (Some("ann"), Some("shop")));
        }
        assert_eq!(config("", &variables).get_dbname(), Some("other"));
    }

    #[test]
    fn another_machine_needs_tls() {
        assert_eq!(config("host=db.example.com sslmode=disable", &[]).get_ssl_mode(), SslMode::Require);
        assert_eq!(config("host=127.0.0.1", &[]).get_ssl_mode(), SslMode::Disable);
        assert_eq!(config("host=127.0.0.1", &[("PGSSLMODE", "verify-full")]).get_ssl_mode(), SslMode::Require);
    }
}
