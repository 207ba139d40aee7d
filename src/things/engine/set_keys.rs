//! The keys that a commit changes in a live set.

use super::pending::Changes;
use super::survey::{Touched, survey};
use crate::catalog::Entry;
use crate::feed::{self, Tap};
use crate::pg::builtin::{FLOAT4OID, FLOAT8OID, NUMERICOID};
use crate::pg::memory::Memory;
use crate::pg::snapshot::Pinned;
use crate::pg::trigger::Numbered;
use crate::pg::value::Value;
use crate::resident::Resident;
use crate::things::compile::{Loaded, Thing};
use std::rc::Rc;

pub(super) fn log(entry: &Entry, loaded: &Loaded, changes: &[Rc<Changes>]) {
    let Some(tap) = Tap::of(entry.links.thing) else { return };
    let mut memory = Memory::scratch();
    let mut log = |key: Value| memory.turn(|| tap.record(None::<&Numbered>, Some(&Numbered(&tap.live.key, &[key]))));
    let log_keys = |thing: &Rc<Thing>| Pinned::latest().get().run(|| thing.run(|| each_key(thing, changes, &mut log)));
    if !loaded.thing.as_ref().is_ok_and(log_keys) {
        feed::restart(entry.links.thing);
    }
}

/// False if they cannot be known.
fn each_key(thing: &Thing, changes: &[Rc<Changes>], each: &mut dyn FnMut(Value)) -> bool {
    let (key, work) = (thing.shape.key(), survey(thing, changes, Value::NULL, None));
    let resident = || Some((thing.resident()?, Resident::open(thing.view, thing.fingerprint)?));
    // Followers may hold the key in another spelling than its changed rows have. To JSON, 1.0 is 1.00.
    if !key.is_bytewise() && ![NUMERICOID, FLOAT4OID, FLOAT8OID].contains(&key.base()) {
        let mut touched = Touched::new(thing);
        touched.add_work(thing, work);
        let Some(keys) = touched.keys() else { return false };
        keys.keys().iter().copied().for_each(&mut *each);
        Pinned::before_own_writes().get().run(|| thing.query.some(Value::NULL, keys, &mut |row| each(row[0])));
        if let Some((delta, resident)) = resident() {
            for mut group in keys.keys().iter().map(|&key| delta.folder.empty_group(key)) {
                resident.look_up(&delta.folder, &mut group);
                each(group.keys[0]);
            }
        }
        return true;
    }
    if work.each_key(thing, &mut *each) {
        return true;
    }
    // After TRUNCATE or DDL, only memory knows which keys there were.
    let knows_old = resident().is_some_and(|(_, resident)| resident.scan(|image, _| each(key.ty.value(image))));
    knows_old.then(|| thing.query.all(Value::NULL, &mut |row| each(row[0]))).is_some()
}
