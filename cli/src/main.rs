//! The `asql` program. It signs a mailer in to Google, which needs a browser and so cannot be a statement.

mod client;
mod database;
#[path = "../../src/deliver/google_secret.rs"]
mod google_secret;
mod options;
mod redirect;
mod sign_in;
mod tls;

use std::io::{self, BufReader};
use std::process::ExitCode;

use client::Client;
use google_secret::google_secret_name;
use options::{Options, USAGE};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let has = |flags: &[&str]| args.iter().any(|arg| flags.contains(&arg.as_str()));
    if has(&["--help", "-h"]) {
        println!("{USAGE}");
    } else if has(&["--version", "-V"]) {
        println!("asql {}", env!("CARGO_PKG_VERSION"));
    } else if let Err(error) = Options::parse(args).and_then(|options| google_auth(&options)) {
        eprintln!("asql: {}", with_causes(&*error));
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn google_auth(options: &Options) -> Result<()> {
    let account = &options.account;
    let client = Client::read(&options.client)?;
    // First, so that nobody signs in only to learn that the result cannot be stored.
    let mut database = database::connect(options.dbname.as_deref())?;

    let credentials = sign_in::run(&client, account, BufReader::new(io::stdin()), |url| {
        println!("Open this address in a browser, and sign in as {account}:\n\n{url}\n");
        println!("A browser on another machine ends on a page that fails to load. Paste that page's address here.");
    })?;
    let name = google_secret_name(account);
    database::store(&mut database, &name, &credentials)?;
    println!("Signed in. The sign-in is stored as the secret \"{name}\".");
    Ok(())
}

fn with_causes(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(cause) => format!("{error}: {}", with_causes(cause)),
        None => error.to_string(),
    }
}
