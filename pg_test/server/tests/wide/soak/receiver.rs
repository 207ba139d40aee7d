//! A webhook receiver that fails, stalls and goes down.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use asql_peers::{Answer, HttpServer, Request};

use super::run::Run;
use crate::harness::Db;

const UPTIME: Duration = Duration::from_secs(13);
const DOWNTIME: Duration = Duration::from_secs(1);

pub struct Receiver {
    server: HttpServer,
    /// The id of each request that was answered with success, in order.
    accepted: Arc<Mutex<Vec<String>>>,
}

fn id(request: &Request) -> &str {
    request.header("webhook-id").expect("no webhook-id")
}

fn mishap() -> Option<Answer> {
    match fastrand::u32(..1000) {
        0..20 => Some(Answer::status(500)),
        20..30 => Some(Answer::status(429).header("Retry-After", "1")),
        30..32 => Some(Answer::status(503).endless_body()),
        32..34 => Some(Answer::hang()),
        _ => None,
    }
}

impl Receiver {
    pub fn start() -> Receiver {
        let receiver = Receiver { server: HttpServer::start(), accepted: Arc::default() };
        receiver.accept_unless(mishap);
        receiver
    }

    pub fn url(&self) -> String {
        self.server.url("/")
    }

    fn accept_unless(&self, mishap: fn() -> Option<Answer>) {
        let accepted = Arc::clone(&self.accepted);
        self.server.answer_with(move |request| {
            mishap().unwrap_or_else(|| {
                accepted.lock().unwrap().push(id(request).to_owned());
                Answer::status(200)
            })
        });
    }

    /// It is healthy once the run is over.
    pub fn misbehave(&self, run: &Run) {
        while run.goes_on_after(UPTIME) {
            self.server.go_down();
            run.count("outages of the receiver");
            run.goes_on_after(DOWNTIME);
            self.server.come_back();
        }
        self.accept_unless(|| None);
    }

    /// Adds what it accepted to `happened`, dropping repeats by id as a real receiver would. So an edge that came
    /// under two ids shows there twice.
    pub fn check_and_store(&self, db: &Db) {
        let (requests, accepted) = (self.server.requests(), self.accepted.lock().unwrap());
        let mut bodies = HashMap::new();
        for request in &requests {
            assert_eq!(*bodies.entry(id(request)).or_insert(&request.body), &request.body, "one id has two bodies");
        }
        let mut client = db.client();
        let mut copy = client.copy_in("COPY happened (act, key, value) FROM STDIN").unwrap();
        let mut stored = HashSet::new();
        for id in accepted.iter().filter(|id| stored.insert(*id)) {
            let fields: [String; 3] = serde_json::from_str(bodies[id.as_str()]).unwrap();
            writeln!(copy, "{}", fields.join("\t")).unwrap();
        }
        copy.finish().unwrap();
        println!("{:>9}  webhook requests", requests.len());
        println!("{:>9}  webhook requests refused or left hanging", requests.len() - accepted.len());
        println!("{:>9}  webhook requests accepted again, under the same id", accepted.len() - stored.len());
        assert_eq!(stored.len(), bodies.len(), "a webhook that failed was never tried again");
        assert!(requests.len() > accepted.len(), "the receiver never failed");
    }
}
