//! Reading all of a set. Its entries are copied at once, since it may leave memory half way, but become rows only as
//! those are asked for, which costs far more.

use super::gauge::{Gauge, Read, delta_of};
use crate::aggregate::codec;
use crate::pg::error::check_for_interrupts;
use crate::pg::memory::Memory;
use crate::pg::rows::RowStore;
use crate::pg::snapshot::Snapshot;
use crate::pg::value::{Type, Value};
use crate::resident::Resident;
use crate::things::compile::Thing;
use std::rc::Rc;

const RUN_BYTES: usize = 2048;

enum Stage {
    Entries(Read),
    /// The rows that had no entry, or one that did not tell.
    Rest(RowStore),
}

pub struct Sweep {
    stage: Stage,
    /// Some entry may not tell its row, so that the source must be read.
    pub may_ask_query: bool,
    /// Each key's image and its entry, many to a row.
    runs: RowStore,
    /// The present run, of which so many bytes are left.
    run: Vec<Value>,
    left: usize,
    gauge: Gauge,
    thing: Rc<Thing>,
    snapshot: Snapshot,
    for_stages: Memory,
    for_row: Memory,
}

impl Sweep {
    /// `None` if memory does not have all entries.
    pub fn new(gauge: &Gauge, thing: &Rc<Thing>, snapshot: Snapshot) -> Option<Self> {
        let (mut runs, mut bytes, mut for_row) = (RowStore::new(&[Type::BYTEA]), Vec::new(), Memory::scratch());
        let mut end_run = |bytes: &mut Vec<u8>| {
            runs.push(&[for_row.turn(|| Value::bytea(bytes))]);
            bytes.clear();
        };
        let folder = &delta_of(thing).folder;
        let mut may_ask_query = folder.has_extremes() || !folder.has_one_image_per_group();
        let is_whole = gauge.resident.scan(|image, entry| {
            may_ask_query |= !Resident::has_state(entry);
            codec::put_bytes(&mut bytes, image);
            codec::put_bytes(&mut bytes, entry);
            if bytes.len() >= RUN_BYTES {
                end_run(&mut bytes);
            }
        });
        end_run(&mut bytes);
        let for_stages = Memory::scratch();
        is_whole.then(|| Self {
            stage: Stage::Entries(for_stages.run(|| gauge.begin(thing, snapshot, None))),
            may_ask_query,
            runs,
            run: Vec::new(),
            left: 0,
            gauge: gauge.clone(),
            thing: thing.clone(),
            snapshot,
            for_stages,
            for_row,
        })
    }

    pub fn rewind(&mut self) {
        self.stage = Stage::Entries(self.for_stages.run(|| self.gauge.begin(&self.thing, self.snapshot, None)));
        self.runs.rewind();
        self.left = 0;
    }

    /// Those that have not been given yet.
    pub fn into_rows(mut self) -> RowStore {
        let (mut rows, mut row) = (RowStore::new(&self.thing.shape.types), Vec::new());
        while self.next(&mut row) {
            rows.push(&row);
        }
        rows
    }

    /// The values last until the next call.
    pub fn next(&mut self, row: &mut Vec<Value>) -> bool {
        let (thing, delta) = (&*self.thing, delta_of(&self.thing));
        loop {
            let read = match &mut self.stage {
                Stage::Entries(read) => read,
                Stage::Rest(rest) => return rest.next(row),
            };
            if self.left > 0 {
                let run = Type::BYTEA.image(&self.run[0]);
                let mut bytes = &run[run.len() - self.left..];
                let [image, entry] = [(); 2].map(|()| codec::take_bytes(&mut bytes).expect("a run is whole"));
                self.left = bytes.len();
                let found = self.for_row.turn(|| {
                    let key = thing.shape.key().ty.value(image);
                    read.row(delta, key, |group| Resident::add_entry(&delta.folder, group, Some(entry)))
                });
                if let Some(found) = found {
                    row.clear();
                    row.extend_from_slice(&found);
                    return true;
                }
            } else if self.runs.next(&mut self.run) {
                check_for_interrupts();
                self.left = Type::BYTEA.image(&self.run[0]).len();
            } else {
                self.stage = Stage::Rest(self.for_stages.run(|| {
                    let mut rest = RowStore::new(&thing.shape.types);
                    for key in read.unasked() {
                        let found = read.row(delta, key, |group| Resident::add_entry(&delta.folder, group, None));
                        found.iter().for_each(|row| rest.push(row));
                    }
                    self.gauge.ask_query(thing, self.snapshot, read, &mut |row| rest.push(row));
                    rest
                }));
            }
        }
    }
}
