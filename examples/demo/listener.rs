//! Receives the demo's webhooks. It prints its address, then adds a line to the given file for each request.

use std::env;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

fn main() -> io::Result<()> {
    let mut log = File::create(env::args_os().nth(1).expect("usage: listener FILE"))?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    println!("http://{}", listener.local_addr()?);
    for stream in listener.incoming() {
        if let Err(error) = receive(&stream?, &mut log) {
            eprintln!("listener: {error}");
        }
    }
    Ok(())
}

fn receive(mut stream: &TcpStream, log: &mut File) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head = reader.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = head.collect::<io::Result<Vec<_>>>()?;
    let Some((request, headers)) = head.split_first() else { return Ok(()) };
    let length =
        headers.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let body = io::read_to_string(reader.take(length.unwrap_or(0)))?;
    writeln!(log, "{} {body}", request.trim_end_matches(" HTTP/1.1"))?;
    stream.write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
}
