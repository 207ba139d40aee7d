//! Hearing that something a cache was built from has changed.

use super::HashSet;
use super::local::Local;
use pgrx::pg_sys::{self, Datum, Oid, SysCacheIdentifier};
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

/// The changes announced while a recording ran.
#[derive(Default)]
pub struct Changed {
    pub relations: HashSet<Oid>,
    /// A function, an aggregate, an enum or a text search configuration.
    pub code: bool,
    pub roles: bool,
    /// Messages were lost, so anything may have changed.
    pub unknown: bool,
}

#[derive(Clone, Copy)]
enum Signal {
    Relation(Oid),
    Code,
    Roles,
    Unknown,
}

enum Listening {
    Recording(Changed),
    /// `None` for every relation.
    For(Option<HashSet<Oid>>),
}

struct Listener {
    listening: RefCell<Listening>,
    intact: Cell<bool>,
}

static LISTENERS: Local<Vec<Weak<Listener>>> = Local::new();

/// Start one before reading the catalogs, so that a change during the reading is not missed.
pub struct Recording(Rc<Listener>);

impl Recording {
    pub fn start() -> Self {
        let listening = RefCell::new(Listening::Recording(Changed::default()));
        let listener = Rc::new(Listener { listening, intact: Cell::new(true) });
        LISTENERS.with(|all| {
            all.retain(|listener| listener.strong_count() > 0);
            all.push(Rc::downgrade(&listener));
        });
        Self(listener)
    }

    fn switch_to(&self, relations: Option<HashSet<Oid>>) -> Changed {
        match self.0.listening.replace(Listening::For(relations)) {
            Listening::Recording(changed) => changed,
            Listening::For(_) => unreachable!("a recording ends once"),
        }
    }

    pub fn finish(self) -> Changed {
        self.switch_to(None)
    }

    /// Goes on listening for these relations, and for any change to code or roles.
    pub fn watch(self, relations: impl IntoIterator<Item = Oid>) -> Watch {
        let relations: HashSet<Oid> = relations.into_iter().collect();
        let changed = self.switch_to(Some(relations.clone()));
        let missed = changed.code || changed.roles || changed.unknown || !changed.relations.is_disjoint(&relations);
        self.0.intact.set(!missed);
        Watch(self.0)
    }
}

#[derive(Clone)]
pub struct Watch(Rc<Listener>);

impl Watch {
    /// For what was built without a relation that may yet be made.
    pub fn widen_to_every_relation(&self) {
        self.0.listening.replace(Listening::For(None));
    }

    #[inline]
    pub fn is_intact(&self) -> bool {
        self.0.intact.get()
    }
}

fn announce(signal: Signal) {
    LISTENERS.with(|all| {
        all.retain(|listener| {
            let Some(listener) = listener.upgrade() else { return false };
            match (&mut *listener.listening.borrow_mut(), signal) {
                (Listening::Recording(changed), Signal::Relation(oid)) => _ = changed.relations.insert(oid),
                (Listening::Recording(changed), Signal::Code) => changed.code = true,
                (Listening::Recording(changed), Signal::Roles) => changed.roles = true,
                (Listening::Recording(changed), Signal::Unknown) => changed.unknown = true,
                (Listening::For(Some(relations)), Signal::Relation(oid)) if !relations.contains(&oid) => {}
                (Listening::For(_), _) => listener.intact.set(false),
            }
            listener.intact.get()
        });
    });
}

pub fn init() {
    unsafe extern "C-unwind" fn relation(_: Datum, oid: Oid) {
        announce(if oid == Oid::INVALID { Signal::Unknown } else { Signal::Relation(oid) });
    }
    unsafe extern "C-unwind" fn code(_: Datum, _: i32, hash: u32) {
        announce(if hash == 0 { Signal::Unknown } else { Signal::Code });
    }
    unsafe extern "C-unwind" fn roles(_: Datum, _: i32, hash: u32) {
        announce(if hash == 0 { Signal::Unknown } else { Signal::Roles });
    }
    let none = Datum::null();
    // SAFETY: the callbacks touch only Rust state that is never borrowed across a server call.
    unsafe {
        pg_sys::CacheRegisterRelcacheCallback(Some(relation), none);
        for cache in [SysCacheIdentifier::PROCOID, SysCacheIdentifier::ENUMOID, SysCacheIdentifier::TSCONFIGOID] {
            pg_sys::CacheRegisterSyscacheCallback(cache as i32, Some(code), none);
        }
        for cache in [SysCacheIdentifier::AUTHOID, SysCacheIdentifier::AUTHMEMROLEMEM] {
            pg_sys::CacheRegisterSyscacheCallback(cache as i32, Some(roles), none);
        }
    }
}

/// Takes in what other connections have announced.
pub fn catch_up() {
    // SAFETY: takes no arguments.
    unsafe { pg_sys::AcceptInvalidationMessages() }
}

/// Announces a change to this backend at the next command, and to the others at commit.
pub fn invalidate(relation: Oid) {
    // SAFETY: takes a plain integer.
    unsafe { pg_sys::CacheInvalidateRelcacheByRelid(relation) }
}
