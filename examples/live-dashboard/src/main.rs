//! Serves one page on the loopback address, and keeps it current with server-sent events.

mod follower;
mod view;

use std::error::Error;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;
use std::{env, thread};

use follower::Follower;
use postgres::Config;

const PAGE: &str = include_str!("page.html");
const LONGEST_REQUEST: u64 = 64 * 1024;
/// Only a write finds out that a browser has left.
const HEARTBEAT: Duration = Duration::from_secs(10);

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> Outcome {
    let [database, port] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: asql-live-dashboard <connection string> <port, or 0 for any>".into());
    };
    let database: Config = database.parse()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.parse()?))?;
    println!("http://{}/", listener.local_addr()?);
    for browser in listener.incoming() {
        let (browser, database) = (browser?, database.clone());
        thread::spawn(move || answer(browser, &database).unwrap_or_else(report));
    }
    Ok(())
}

/// A browser that goes away is not worth a word.
fn report(error: Box<dyn Error>) {
    if !error.is::<std::io::Error>() {
        eprintln!("{error:?}");
    }
}

fn answer(mut browser: TcpStream, database: &Config) -> Outcome {
    let head = |status, ty| {
        format!("HTTP/1.1 {status}\r\nContent-Type: {ty}\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n")
    };
    match request_line(&browser)?.split(' ').collect::<Vec<_>>()[..] {
        ["GET", "/", _] => write!(browser, "{}{PAGE}", head("200 OK", "text/html; charset=utf-8"))?,
        ["GET", "/events", _] => {
            write!(browser, "{}retry: 1000\n\n", head("200 OK", "text/event-stream"))?;
            send_events(&mut browser, Follower::connect(database)?)?;
        }
        _ => write!(browser, "{}Not found", head("404 Not Found", "text/plain"))?,
    }
    Ok(())
}

/// Reads the headers too: closing a socket with unread input could cut the answer short.
fn request_line(browser: &TcpStream) -> Outcome<String> {
    browser.set_read_timeout(Some(HEARTBEAT))?;
    let lines = BufReader::new(browser.take(LONGEST_REQUEST)).lines();
    let head: Vec<String> =
        lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty)).collect::<Result<_, _>>()?;
    Ok(head.into_iter().next().unwrap_or_default())
}

/// After any error, such as a cursor that is no longer good, the browser connects again, and a new follower
/// starts from NULL.
fn send_events(browser: &mut TcpStream, mut follower: Follower) -> Outcome {
    loop {
        let changed = follower.catch_up()?;
        let html = view::render(&follower.sales, &changed);
        // A line break in a product's name must not end the event.
        let event: String = html.split(['\r', '\n']).map(|line| format!("data: {line}\n")).collect();
        browser.write_all((event + "\n").as_bytes())?;
        while !follower.wait(HEARTBEAT)? {
            browser.write_all(b":\n\n")?;
        }
    }
}
