//! Each backend compiles a Thing on first use, and again after anything that it was compiled from changes.

use super::thing::{INCOMPLETE, Thing};
use crate::catalog::{Face, Options, Parts, registry};
use crate::pg::error::{Code, Error, check_stack_depth};
use crate::pg::inval::{Recording, Watch};
use crate::pg::local::Local;
use crate::pg::lock::Mode;
use crate::pg::relation::{Kind, Relation};
use crate::pg::snapshot::with_any_snapshot;
use crate::pg::{HashMap, Oid, catalog};
use crate::syntax;
use std::rc::Rc;

pub struct Loaded {
    /// Or why its query may not be run.
    pub thing: Result<Rc<Thing>, Error>,
    pub watched: Vec<Oid>,
    pub watch: Watch,
}

impl Loaded {
    /// Raises the error, if there is one.
    pub fn usable(&self, view: Oid) -> Rc<Thing> {
        self.thing.clone().unwrap_or_else(|error| {
            let message = format!("{} cannot run its query: {}", title(view), error.message());
            error.with_message(message).raise()
        })
    }
}

static LOADED: Local<HashMap<Oid, Rc<Loaded>>> = Local::new();
static LOADING: Local<Vec<Oid>> = Local::new();

/// Such as `thing "totals"`, for messages.
pub fn title(view: Oid) -> String {
    let kind = Options::of(view).map_or(syntax::Kind::Thing, |options| options.kind());
    let thing = registry()
        .entry(view)
        .map(|entry| entry.links.thing)
        .or_else(|| Parts::of_view(view).find_face(Face::of(kind)));
    format!("{} \"{}\"", kind.noun(), catalog::name(thing.unwrap_or(view)))
}

/// `None` once the Thing has been dropped.
#[inline]
pub fn load(view: Oid) -> Option<Rc<Loaded>> {
    LOADED.with(|all| all.get(&view).cloned()).filter(|loaded| loaded.watch.is_intact()).or_else(|| compile(view))
}

/// `None` also if it does not compile.
#[inline]
pub fn compiled(view: Oid) -> Option<Rc<Thing>> {
    load(view)?.thing.as_ref().ok().cloned()
}

#[cold]
fn compile(view: Oid) -> Option<Rc<Loaded>> {
    struct Done;
    impl Drop for Done {
        fn drop(&mut self) {
            LOADING.with(Vec::pop);
        }
    }
    check_stack_depth();
    let outdated: Vec<_> = LOADED.with(|all| all.extract_if(|_, loaded| !loaded.watch.is_intact()).collect());
    drop(outdated);
    if LOADING.with(|loading| loading.contains(&view)) {
        let cycle =
            Error::new(Code::ERRCODE_INVALID_RECURSION, "it would read itself, directly or through other things");
        return Some(Rc::new(Loaded { thing: Err(cycle), watched: Vec::new(), watch: Recording::start().watch([]) }));
    }
    LOADING.with(|loading| loading.push(view));
    let _done = Done;
    loop {
        let (recording, mut watched) = (Recording::start(), vec![view]);
        let relation = Relation::try_open(view, Mode::AccessShare).filter(|relation| relation.kind() == Kind::View)?;
        let thing = with_any_snapshot(|| Thing::compile(&relation, &mut watched)).map(Rc::new);
        watched.sort_by_key(|oid| oid.to_u32());
        watched.dedup();
        let loaded = Rc::new(Loaded { thing, watch: recording.watch(watched.iter().copied()), watched });
        if loaded.thing.as_ref().is_ok_and(|thing| thing.obstacle.is_some())
            || loaded.thing.as_ref().is_err_and(|error| error.is(INCOMPLETE))
        {
            loaded.watch.widen_to_every_relation();
        }
        if loaded.watch.is_intact() {
            LOADED.with(|all| all.insert(view, loaded.clone()));
            return Some(loaded);
        }
    }
}
