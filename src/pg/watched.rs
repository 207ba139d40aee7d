//! What a backend has worked out about relations, for as long as they stay as they are.

use super::inval::{Recording, Watch};
use super::local::Local;
use super::{HashMap, Oid};

pub struct Watched<T>(Local<HashMap<Oid, (T, Watch)>>);

impl<T: Clone> Watched<T> {
    pub const fn new() -> Self {
        Self(Local::new())
    }

    /// `make` may look at the `others` too.
    #[inline]
    pub fn get(&self, relation: Oid, others: &[Oid], make: impl FnOnce() -> Option<T>) -> Option<T> {
        self.0.with(|all| Some(all.get(&relation).filter(|(_, watch)| watch.is_intact())?.0.clone())).or_else(|| {
            let recording = Recording::start();
            let made = (make()?, recording.watch(others.iter().copied().chain([relation])));
            self.0.with(|all| {
                all.retain(|_, (_, watch)| watch.is_intact());
                Some(all.entry(relation).insert_entry(made).get().0.clone())
            })
        })
    }
}
