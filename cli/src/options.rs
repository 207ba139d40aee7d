//! The command line.

use std::path::PathBuf;

use crate::Result;

pub const USAGE: &str = "\
usage: asql google auth <account> --client <file> [--dbname <conninfo>]

Signs in to a Google account for CREATE MAILER ... OAUTH 'google', and stores the sign-in as a secret.

  --client <file>      the JSON file of an OAuth client of the type \"Desktop app\", from Google Cloud's console
  --dbname <conninfo>  a database name, a connection string or a URL; connect as the role that owns the mailer

What --dbname leaves out comes from PGHOST, PGPORT, PGDATABASE, PGUSER, PGPASSWORD, PGOPTIONS and PGSSLMODE.
A server on another machine must have TLS, with a certificate that PGSSLROOTCERT or the system trusts.";

#[derive(Debug, PartialEq)]
pub struct Options {
    pub account: String,
    pub client: PathBuf,
    pub dbname: Option<String>,
}

impl Options {
    pub fn parse(args: Vec<String>) -> Result<Options> {
        let (mut words, mut client, mut dbname) = (Vec::new(), None, None);
        let mut args = args.iter().map(String::as_str);
        while let Some(arg) = args.next() {
            let (flag, attached) = arg.split_once('=').map_or((arg, None), |(flag, value)| (flag, Some(value)));
            let mut value = || attached.or_else(|| args.next()).ok_or(format!("{flag} needs a value"));
            match flag {
                "--client" => client = Some(value()?.into()),
                "--dbname" | "-d" => dbname = Some(value()?.into()),
                _ if flag.starts_with('-') => return Err(format!("{flag} is not an option\n{USAGE}").into()),
                _ => words.push(arg),
            }
        }
        let ["google", "auth", account] = words[..] else { return Err(USAGE.into()) };
        if !account.contains('@') {
            return Err(format!("the account \"{account}\" is not a mail address").into());
        }
        Ok(Options { account: account.into(), client: client.ok_or(format!("--client is missing\n{USAGE}"))?, dbname })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<Options> {
        Options::parse(line.split(' ').map(String::from).collect()).ok()
    }

    #[test]
    fn takes_an_account_and_a_client_file() {
        let expected = Options { account: "a@b".into(), client: "c.json".into(), dbname: Some("port=1".into()) };
        assert_eq!(parse("google auth a@b --client c.json --dbname=port=1"), Some(expected));
        for line in ["google auth a@b", "google auth a --client c", "google auth a@b --client", "google --client c"] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
