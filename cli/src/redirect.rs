//! Receives the address that Google sends the browser to: on a loopback port, or pasted by the user.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use url::form_urlencoded;

use crate::Result;

const MAX_REQUEST_LEN: u64 = 64 * 1024;

/// The authorization code, or Google's error.
type Reply = std::result::Result<String, String>;

pub struct Redirect {
    pub uri: String,
    replies: Receiver<Reply>,
}

impl Redirect {
    /// Only an address that carries `state` counts. The threads last as long as the program.
    pub fn listen(state: &str, pasted: impl BufRead + Send + 'static) -> io::Result<Redirect> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let uri = format!("http://{}", listener.local_addr()?);
        let (sender, replies) = mpsc::channel();
        let for_browser = Inbox { state: state.into(), sender };
        let for_user = for_browser.clone();
        thread::spawn(move || for_user.read_lines(pasted));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A thread each, since browsers open spare connections and leave them silent.
                let inbox = for_browser.clone();
                thread::spawn(move || inbox.serve(&stream));
            }
        });
        Ok(Redirect { uri, replies })
    }

    pub fn wait_for_code(&self) -> Result<String> {
        Ok(self.replies.recv()?.map_err(|error| format!("Google refused the sign-in: {}", error.escape_debug()))?)
    }
}

#[derive(Clone)]
struct Inbox {
    state: String,
    sender: Sender<Reply>,
}

impl Inbox {
    fn read_lines(&self, pasted: impl BufRead) {
        for line in pasted.lines().map_while(io::Result::ok).filter(|line| !line.trim().is_empty()) {
            match self.reply_in(line.trim()) {
                Some(reply) => return drop(self.sender.send(reply)),
                None => eprintln!("That is not the address that this sign-in ended on. Paste all of it."),
            }
        }
    }

    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        // All of the head, since closing with some of it unread would reset the connection.
        let lines = BufReader::new(stream.take(MAX_REQUEST_LEN)).lines().map_while(io::Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let reply = head.first().and_then(|line| self.reply_in(line.split(' ').nth(1)?));
        let (status, text) = match reply {
            Some(_) => ("200 OK", "You can close this page and go back to the terminal."),
            None => ("404 Not Found", "This is not the address that asql is waiting for."),
        };
        let headers = format!("Content-Type: text/plain\r\nContent-Length: {}\r\nConnection: close", text.len());
        let answered = stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{text}").as_bytes());
        if let Some(reply) = reply {
            let _ = self.sender.send(reply);
        }
        answered
    }

    fn reply_in(&self, address: &str) -> Option<Reply> {
        let query = form_urlencoded::parse(address.split('#').next()?.split_once('?')?.1.as_bytes());
        let field = |name| query.into_owned().find(|(found, _)| found == name).map(|(_, value)| value);
        field("state").filter(|state| *state == self.state)?;
        field("error").map(Err).or_else(|| field("code").map(Ok))
    }
}
