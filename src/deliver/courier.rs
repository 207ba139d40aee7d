//! The hand-over between a PostgreSQL process and the threads that deliver.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, mem};

use nix::sys::signal::{SigSet, SigmaskHow};
use tokio::runtime::{Builder, Runtime};

use super::mail::Mailer;
use super::trust::Trust;
use super::webhook::Notifier;
use super::{Outcome, Parcel, http};

const THREADS: usize = 2;
/// A name lookup cannot be cancelled, and must not hold up a shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(200);

/// Dropping it abandons whatever is still under way.
pub struct Courier {
    /// `None` only while dropping.
    runtime: Option<Runtime>,
    shared: Arc<Shared>,
}

struct Shared {
    notifier: Notifier,
    mailer: Mailer,
    outcomes: Mutex<Vec<(i64, Outcome)>>,
    wake: Box<dyn Fn() + Send + Sync>,
}

impl Courier {
    /// `wake` is called, on one of the courier's threads, when an outcome becomes ready and none was waiting.
    pub fn start(wake: impl Fn() + Send + Sync + 'static) -> io::Result<Courier> {
        Courier::trusting(Trust::system(), wake)
    }

    pub(super) fn trusting(trust: Trust, wake: impl Fn() + Send + Sync + 'static) -> io::Result<Courier> {
        let client = http::client(&trust)?;
        let shared = Arc::new(Shared {
            notifier: Notifier::new(client.clone()),
            mailer: Mailer::new(client, trust),
            outcomes: Mutex::default(),
            wake: Box::new(wake),
        });
        // PostgreSQL's signal handlers must run on its own thread. A thread inherits its parent's mask, and the
        // later ones, for name lookups, are children of these.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let runtime =
            Builder::new_multi_thread().worker_threads(THREADS).thread_name("asql courier").enable_all().build();
        mask.thread_set_mask()?;
        Ok(Courier { runtime: Some(runtime?), shared })
    }

    /// Never blocks. The ticket comes back from [`Courier::finished`], once.
    pub fn send(&self, ticket: i64, parcel: Parcel) {
        let Some(runtime) = &self.runtime else { return };
        let shared = Arc::clone(&self.shared);
        runtime.spawn(async move {
            // A task of its own, so that even a panic yields an outcome.
            match tokio::spawn(Arc::clone(&shared).deliver(parcel)).await {
                Ok(outcome) => shared.report(ticket, outcome),
                Err(error) if error.is_panic() => shared.report(ticket, Outcome::failed("internal error")),
                Err(_shutting_down) => {}
            }
        });
    }

    /// Takes the outcomes that are ready.
    pub fn finished(&self) -> Vec<(i64, Outcome)> {
        mem::take(&mut self.shared.outcomes())
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_timeout(SHUTDOWN_GRACE);
        }
    }
}

impl Shared {
    async fn deliver(self: Arc<Self>, parcel: Parcel) -> Outcome {
        let result = match parcel {
            Parcel::Webhook(webhook) => self.notifier.send(webhook).await,
            // Boxed, or every waiting webhook would be as large as an SMTP exchange.
            Parcel::Mail(mail) => Box::pin(self.mailer.send(mail)).await.map(|()| Outcome::Delivered("sent".into())),
        };
        result.unwrap_or_else(Outcome::failed)
    }

    fn report(&self, ticket: i64, outcome: Outcome) {
        let mut outcomes = self.outcomes();
        let is_first = outcomes.is_empty();
        outcomes.push((ticket, outcome));
        drop(outcomes);
        if is_first {
            (self.wake)();
        }
    }

    fn outcomes(&self) -> MutexGuard<'_, Vec<(i64, Outcome)>> {
        self.outcomes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
