//! What a server has received, for a test to wait on.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Record<T> {
    items: Mutex<Vec<T>>,
    grown: Condvar,
}

impl<T> Default for Record<T> {
    fn default() -> Self {
        Record { items: Mutex::default(), grown: Condvar::new() }
    }
}

impl<T: Clone> Record<T> {
    pub fn push(&self, item: T) {
        self.items.lock().unwrap().push(item);
        self.grown.notify_all();
    }

    /// Everything so far, once that is at least `count`.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<T> {
        let items = self.items.lock().unwrap();
        let items = self.grown.wait_timeout_while(items, PATIENCE, |items| items.len() < count).unwrap().0.clone();
        assert!(items.len() >= count, "only {} of {count} arrived within {PATIENCE:?}", items.len());
        items
    }
}
