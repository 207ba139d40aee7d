//! Bounds the requests in flight to each destination, so that a slow one holds up only itself.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Turns {
    limit: usize,
    /// By host and port. A queue lives as long as someone holds or awaits a turn in it.
    queues: Mutex<HashMap<(String, u16), Weak<Semaphore>>>,
}

impl Turns {
    pub fn new(limit: usize) -> Turns {
        Turns { limit, queues: Mutex::default() }
    }

    /// The turn lasts until it is dropped.
    pub async fn wait(&self, host: &str, port: u16) -> OwnedSemaphorePermit {
        self.queue((host.to_ascii_lowercase(), port)).acquire_owned().await.expect("a queue is never closed")
    }

    fn queue(&self, destination: (String, u16)) -> Arc<Semaphore> {
        let mut queues = self.queues.lock().unwrap_or_else(PoisonError::into_inner);
        queues.get(&destination).and_then(Weak::upgrade).unwrap_or_else(|| {
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = Arc::new(Semaphore::new(self.limit));
            queues.insert(destination, Arc::downgrade(&queue));
            queue
        })
    }
}
