//! An HTTP/1.1 server with keep-alive and scripted answers.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::Authority;
use crate::listener::{Listener, Stream};
use crate::record::Record;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query, as it was sent.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub received_at: Instant,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }
}

#[derive(Clone)]
pub struct Answer {
    status: u16,
    headers: String,
    body: Body,
}

#[derive(Clone)]
enum Body {
    Text(String),
    Endless,
    Hang,
}

impl Answer {
    pub fn status(status: u16) -> Answer {
        Answer { status, headers: String::new(), body: Body::Text(String::new()) }
    }

    /// Says nothing until the client leaves.
    pub fn hang() -> Answer {
        Answer { body: Body::Hang, ..Answer::status(200) }
    }

    pub fn header(self, name: &str, value: &str) -> Answer {
        Answer { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    pub fn body(self, text: impl Into<String>) -> Answer {
        Answer { body: Body::Text(text.into()), ..self }
    }

    pub fn endless_body(self) -> Answer {
        Answer { body: Body::Endless, ..self }
    }

    fn write(&self, stream: &mut dyn Stream) -> io::Result<()> {
        let head = format!("HTTP/1.1 {} Scripted\r\n{}", self.status, self.headers);
        match &self.body {
            Body::Text(text) => {
                stream.write_all(format!("{head}Content-Length: {}\r\n\r\n{text}", text.len()).as_bytes())
            }
            Body::Endless => {
                stream.write_all(format!("{head}Connection: close\r\n\r\n").as_bytes())?;
                io::copy(&mut io::repeat(b'x'), stream).map(drop)
            }
            Body::Hang => io::copy(stream, &mut io::sink()).map(drop),
        }
    }
}

type Rule = dyn Fn(&Request) -> Answer + Send + Sync;

struct Shared {
    requests: Record<Request>,
    next: Mutex<VecDeque<Answer>>,
    rule: Mutex<Arc<Rule>>,
}

/// Answers 200 until it is told otherwise.
pub struct HttpServer {
    scheme: &'static str,
    listener: Listener,
    shared: Arc<Shared>,
}

impl HttpServer {
    pub fn start() -> HttpServer {
        HttpServer::new("http", |stream| stream)
    }

    pub fn start_tls(authority: &Authority) -> HttpServer {
        let authority = authority.clone();
        HttpServer::new("https", move |stream| authority.encrypt(stream))
    }

    fn new(scheme: &'static str, wrap: impl Fn(Box<dyn Stream>) -> Box<dyn Stream> + Send + Sync + 'static) -> Self {
        let rule: Arc<Rule> = Arc::new(|_| Answer::status(200));
        let shared = Arc::new(Shared { requests: Record::default(), next: Mutex::default(), rule: Mutex::new(rule) });
        let served = Arc::clone(&shared);
        HttpServer { scheme, listener: Listener::start(move |stream| serve(wrap(stream), &served)), shared }
    }

    pub fn port(&self) -> u16 {
        self.listener.port()
    }

    /// `path` starts with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("{}://127.0.0.1:{}{path}", self.scheme, self.port())
    }

    /// For the next requests, one each. Later ones get the standing answer again.
    pub fn answer_next(&self, answers: impl IntoIterator<Item = Answer>) {
        self.shared.next.lock().unwrap().extend(answers);
    }

    /// Sets the standing answer.
    pub fn answer_always(&self, answer: Answer) {
        self.answer_with(move |_| answer.clone());
    }

    /// Sets the standing answer to a rule. It may block, which holds up only its own connection.
    pub fn answer_with(&self, rule: impl Fn(&Request) -> Answer + Send + Sync + 'static) {
        *self.shared.rule.lock().unwrap() = Arc::new(rule);
    }

    /// Every request so far, however it was answered.
    pub fn requests(&self) -> Vec<Request> {
        self.wait_for(0)
    }

    /// Every request so far, once there are at least `count`.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Request> {
        self.shared.requests.wait_for(count)
    }

    /// How many connections it has ever accepted.
    pub fn connections(&self) -> usize {
        self.listener.accepted()
    }

    /// Cuts its connections and refuses new ones.
    pub fn go_down(&self) {
        self.listener.down();
    }

    pub fn come_back(&self) {
        self.listener.up();
    }
}

fn serve(stream: Box<dyn Stream>, shared: &Shared) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let request = read_request(&mut stream)?;
        // Chosen before the request shows, so that a test that has seen it cannot change its answer.
        let scripted = shared.next.lock().unwrap().pop_front();
        let rule = Arc::clone(&shared.rule.lock().unwrap());
        shared.requests.push(request.clone());
        scripted.unwrap_or_else(|| rule(&request)).write(stream.get_mut())?;
        stream.get_mut().flush()?;
    }
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(io::Error::other)?;
    let mut request = Request {
        method: parsed.method.unwrap_or_default().into(),
        path: parsed.path.unwrap_or_default().into(),
        headers: parsed.headers.iter().map(|h| (h.name.into(), String::from_utf8_lossy(h.value).into())).collect(),
        body: String::new(),
        received_at: Instant::now(),
    };
    let length = request.header("content-length").map_or(0, |length| length.parse().unwrap());
    // A sender that was killed half-way has delivered nothing.
    if stream.take(length).read_to_string(&mut request.body)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(request)
}
