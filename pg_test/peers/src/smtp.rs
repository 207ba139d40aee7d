//! An SMTP server that keeps what it is given.

use std::io::{self, BufRead, BufReader, Write};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::Authority;
use crate::listener::{Listener, Stream};
use crate::record::Record;

#[derive(Clone, Default)]
pub enum SmtpSecurity {
    #[default]
    None,
    StartTls(Authority),
    Tls(Authority),
}

#[derive(Clone)]
pub struct SmtpOptions {
    pub security: SmtpSecurity,
    /// Those it offers, separated by spaces.
    pub mechanisms: &'static str,
    /// The only password or token that it accepts. With `None` it accepts any, and also mail without a sign-in.
    pub secret: Option<String>,
}

impl Default for SmtpOptions {
    fn default() -> Self {
        SmtpOptions { security: SmtpSecurity::None, mechanisms: "PLAIN LOGIN XOAUTH2", secret: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Login {
    pub mechanism: String,
    pub user: String,
    /// The password or the access token.
    pub secret: String,
}

#[derive(Clone, Debug, Default)]
pub struct Envelope {
    pub from: String,
    pub to: Vec<String>,
    /// The headers and the body, still in their transfer encoding.
    pub data: String,
    pub login: Option<Login>,
    pub encrypted: bool,
}

impl Envelope {
    /// Unfolded, but not decoded.
    pub fn header(&self, name: &str) -> Option<String> {
        let head = self.data.split("\r\n\r\n").next()?.replace("\r\n ", " ").replace("\r\n\t", "\t");
        let mut headers = head.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim().into())
    }
}

struct Shared {
    options: SmtpOptions,
    envelopes: Record<Envelope>,
    refusal: Mutex<Option<u16>>,
}

pub struct SmtpServer {
    listener: Listener,
    shared: Arc<Shared>,
}

impl SmtpServer {
    pub fn start(options: SmtpOptions) -> SmtpServer {
        let shared = Arc::new(Shared { options, envelopes: Record::default(), refusal: Mutex::default() });
        let served = Arc::clone(&shared);
        SmtpServer { listener: Listener::start(move |stream| serve(stream, &served)), shared }
    }

    pub fn port(&self) -> u16 {
        self.listener.port()
    }

    /// Answers the next recipient with this code.
    pub fn refuse_next(&self, code: u16) {
        *self.shared.refusal.lock().unwrap() = Some(code);
    }

    /// Every mail accepted so far.
    pub fn envelopes(&self) -> Vec<Envelope> {
        self.wait_for(0)
    }

    /// Every mail accepted so far, once there are at least `count`.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Envelope> {
        self.shared.envelopes.wait_for(count)
    }

    /// Cuts its connections and refuses new ones.
    pub fn go_down(&self) {
        self.listener.down();
    }

    pub fn come_back(&self) {
        self.listener.up();
    }
}

struct Client(BufReader<Box<dyn Stream>>);

impl Client {
    fn say(&mut self, reply: &str) -> io::Result<()> {
        self.0.get_mut().write_all(format!("{reply}\r\n").as_bytes())?;
        self.0.get_mut().flush()
    }

    fn hear(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        line.strip_suffix("\r\n").map(String::from).ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn ask(&mut self, prompt: &str) -> io::Result<String> {
        self.say(&format!("334 {}", BASE64_STANDARD.encode(prompt)))?;
        decode(&self.hear()?)
    }

    fn encrypt(self, authority: &Authority) -> Client {
        Client(BufReader::new(authority.encrypt(self.0.into_inner())))
    }
}

fn serve(stream: Box<dyn Stream>, shared: &Shared) -> io::Result<()> {
    let options = &shared.options;
    let mut client = Client(BufReader::new(stream));
    let mut envelope = Envelope::default();
    if let SmtpSecurity::Tls(authority) = &options.security {
        (client, envelope.encrypted) = (client.encrypt(authority), true);
    }
    client.say("220 localhost ESMTP")?;
    loop {
        let line = client.hear()?;
        let (verb, rest) = line.split_once(' ').unwrap_or((&line, ""));
        let path = || rest.split(['<', '>']).nth(1).unwrap_or_default().to_string();
        match (verb, &options.security) {
            ("EHLO", security) => {
                let upgrades = matches!(security, SmtpSecurity::StartTls(_)) && !envelope.encrypted;
                let offer = if upgrades { "250-STARTTLS\r\n" } else { "" };
                let mechanisms = options.mechanisms;
                client
                    .say(&format!("250-localhost\r\n{offer}250-AUTH {mechanisms}\r\n250-8BITMIME\r\n250 SMTPUTF8"))?;
            }
            ("STARTTLS", SmtpSecurity::StartTls(authority)) => {
                client.say("220 go ahead")?;
                (client, envelope) = (client.encrypt(authority), Envelope { encrypted: true, ..Envelope::default() });
            }
            ("AUTH", _) => envelope.login = sign_in(&mut client, rest, options)?,
            ("MAIL", _) if options.secret.is_some() && envelope.login.is_none() => client.say("530 sign in first")?,
            ("MAIL", _) => {
                (envelope.from, envelope.to) = (path(), Vec::new());
                client.say("250 ok")?;
            }
            ("RCPT", _) => match shared.refusal.lock().unwrap().take() {
                Some(code) => client.say(&format!("{code} not for {}", path()))?,
                None => {
                    envelope.to.push(path());
                    client.say("250 ok")?;
                }
            },
            ("DATA", _) => {
                client.say("354 go ahead")?;
                shared.envelopes.push(Envelope { data: read_data(&mut client)?, ..envelope.clone() });
                client.say("250 accepted")?;
            }
            ("QUIT", _) => return client.say("221 bye"),
            _ => client.say("502 not implemented")?,
        }
    }
}

fn sign_in(client: &mut Client, arguments: &str, options: &SmtpOptions) -> io::Result<Option<Login>> {
    let (mechanism, initial) = arguments.split_once(' ').unwrap_or((arguments, ""));
    let initial = decode(initial)?;
    let pair = match mechanism {
        "LOGIN" => Some((client.ask("Username:")?, client.ask("Password:")?)),
        "PLAIN" => between(&initial, "\0", "\0", ""),
        "XOAUTH2" => between(&initial, "user=", "\x01auth=Bearer ", "\x01\x01"),
        _ => None,
    };
    let login = pair
        .filter(|(_, secret)| options.secret.as_ref().is_none_or(|expected| expected == secret))
        .map(|(user, secret)| Login { mechanism: mechanism.into(), user, secret });
    if login.is_none() && mechanism == "XOAUTH2" {
        // Gmail explains itself in a challenge before it refuses.
        client.ask(r#"{"status":"401","schemes":"bearer"}"#)?;
    }
    client.say(if login.is_some() { "235 welcome" } else { "535 wrong credentials" })?;
    Ok(login)
}

fn between(text: &str, start: &str, middle: &str, end: &str) -> Option<(String, String)> {
    let (first, second) = text.strip_prefix(start)?.strip_suffix(end)?.split_once(middle)?;
    Some((first.into(), second.into()))
}

fn decode(text: &str) -> io::Result<String> {
    String::from_utf8(BASE64_STANDARD.decode(text).map_err(io::Error::other)?).map_err(io::Error::other)
}

fn read_data(client: &mut Client) -> io::Result<String> {
    let mut data = String::new();
    loop {
        match client.hear()?.as_str() {
            "." => return Ok(data),
            line => data.extend([line.strip_prefix('.').unwrap_or(line), "\r\n"]),
        }
    }
}
