//! The courier against loopback servers.

mod mail;
mod webhook;

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use asql_peers::Authority;
use nix::sys::signal::{SigSet, Signal};

use super::trust::Trust;
use super::{Courier, Outcome, Parcel};

struct Rig {
    courier: Courier,
    /// The only one that the courier trusts.
    authority: Authority,
    woken: Receiver<()>,
}

impl Rig {
    fn new() -> Rig {
        Rig::trusting(Authority::generate())
    }

    fn trusting(authority: Authority) -> Rig {
        let (wake, woken) = mpsc::channel();
        let courier = Courier::trusting(Trust::new(vec![authority.der()]), move || wake.send(()).unwrap_or(()));
        Rig { courier: courier.unwrap(), authority, woken }
    }

    /// Looks only when woken, so a lost wake-up fails the test.
    fn outcomes(&self, count: usize) -> Vec<(i64, Outcome)> {
        let mut outcomes = Vec::new();
        while outcomes.len() < count {
            self.woken.recv_timeout(Duration::from_secs(20)).unwrap();
            outcomes.extend(self.courier.finished());
        }
        outcomes
    }

    fn deliver(&self, parcel: Parcel) -> Outcome {
        self.courier.send(0, parcel);
        self.outcomes(1).remove(0).1
    }

    #[track_caller]
    fn assert_fails(&self, parcel: Parcel, expected: &str) {
        let outcome = self.deliver(parcel);
        assert!(matches!(&outcome, Outcome::Failed { reason, .. } if reason.contains(expected)), "{outcome:?}");
    }
}

#[test]
fn signals_are_blocked_on_its_threads_and_not_on_ours() {
    let is_blocked = || SigSet::thread_get_mask().unwrap().contains(Signal::SIGTERM);
    let (sender, blocked) = mpsc::channel();
    let courier = Courier::start(move || sender.send(is_blocked()).unwrap()).unwrap();
    courier.send(0, webhook::to("not a URL"));
    assert!(blocked.recv().unwrap());
    assert!(!is_blocked());
}
