//! Bringing the differences of one group together, whatever images its key had and wherever they lie.

use super::fold::Tally;
use super::{Causes, Folder, GroupTable, Image, Measure, RECORD, State};
use crate::aggregate::codec;
use crate::pg::HashMap;
use crate::pg::memory::Memory;
use crate::pg::rows::{Sorter, memory_limit};
use crate::pg::value::{Type, Value, take_row};
use smallvec::SmallVec;

#[derive(Clone)]
pub struct Group {
    pub keys: SmallVec<[Value; 2]>,
    pub rows: i64,
    pub causes: Causes,
    pub states: SmallVec<[State; 2]>,
    /// The rows by the image of their keys. Empty if a group can have only one.
    pub images: Vec<(Image, i64)>,
}

impl Group {
    fn changes_nothing(&self) -> bool {
        self.rows == 0 && self.states.iter().all(State::is_zero) && self.images.iter().all(|&(_, rows)| rows == 0)
    }
}

struct Merger<'a> {
    folder: &'a Folder,
    groups: Vec<Group>,
    /// `None` when no two differences can be of one group.
    by_hash: Option<HashMap<i64, SmallVec<[usize; 1]>>>,
}

impl Merger<'_> {
    fn add(&mut self, image: &[u8], tally: Tally, states: &[State]) {
        let folder = self.folder;
        let keys: SmallVec<[Value; 2]> = take_row(image, &folder.key_types).collect();
        let images = if folder.has_one_image_per_group() { Vec::new() } else { vec![(image.into(), tally.rows)] };
        if let Some(by_hash) = &mut self.by_hash {
            let alike = by_hash.entry(folder.hash(keys.iter().copied())).or_default();
            let same = |other: &Group| {
                folder.grouping.iter().enumerate().all(|(at, equality)| equality.equal(keys[at], other.keys[at]))
            };
            if let Some(&at) = alike.iter().find(|&&at| same(&self.groups[at])) {
                let group = &mut self.groups[at];
                group.rows += tally.rows;
                group.causes.add(tally.causes);
                folder
                    .measures
                    .iter()
                    .zip(&mut group.states)
                    .zip(states)
                    .for_each(|((measure, state), other)| measure.merge(state, other));
                match group.images.iter_mut().find(|(known, _)| known[..] == *image) {
                    Some((_, rows)) => *rows += tally.rows,
                    None => group.images.extend(images),
                }
                return;
            }
            alike.push(self.groups.len());
        }
        self.groups.push(Group {
            keys,
            rows: tally.rows,
            causes: tally.causes,
            states: states.iter().map(State::copy).collect(),
            images,
        });
    }

    fn finish(mut self) -> Vec<Group> {
        self.groups.retain(|group| !group.changes_nothing());
        self.groups
    }
}

pub enum Gathered {
    InMemory(Vec<Group>),
    /// Records in the order of their hash.
    Sorted(Sorter),
    /// Those records end to end.
    Packed(Vec<u8>),
}

impl Folder {
    /// For a folder with one key.
    #[inline]
    pub fn empty_group(&self, key: Value) -> Group {
        let states = self.measures.iter().map(Measure::empty).collect();
        Group { keys: smallvec::smallvec![key], rows: 0, causes: Causes::default(), states, images: Vec::new() }
    }

    /// With `only`, just the differences whose keys have that image.
    pub fn gather(&self, tables: &[&GroupTable], only: Option<&[u8]>) -> Gathered {
        if tables.iter().any(|table| table.has_spilled()) {
            return Gathered::Sorted(self.sort(tables));
        }
        let may_repeat = tables.len() > 1 || !self.has_one_image_per_group();
        let mut merger = Merger { folder: self, groups: Vec::new(), by_hash: may_repeat.then(HashMap::default) };
        for table in tables {
            let wanted = match only {
                Some(image) => table.tallies.get_index_of(image).map_or(0..0, |at| at..at + 1),
                None => 0..table.tallies.len(),
            };
            merger.groups.reserve(wanted.len());
            for (at, (image, &tally)) in wanted.clone().zip(&table.tallies[wanted]) {
                merger.add(image, tally, self.states(table, at));
            }
        }
        Gathered::InMemory(merger.finish())
    }

    fn sort(&self, tables: &[&GroupTable]) -> Sorter {
        let mut sorter = Sorter::new(&RECORD, false);
        tables.iter().for_each(|table| self.export(table, |record| sorter.push(record)));
        sorter
    }
}

impl Gathered {
    /// `None` if that would take more than `most` bytes.
    pub fn without_files(self, most: usize) -> Option<Self> {
        let Self::Sorted(mut sorter) = self else { return Some(self) };
        let (mut packed, mut record) = (Vec::new(), Vec::new());
        while packed.len() <= most && sorter.next(&mut record) {
            codec::put_int(&mut packed, record[0].int().into());
            codec::put_bytes(&mut packed, Type::BYTEA.image(&record[1]));
        }
        (packed.len() <= most).then_some(Self::Packed(packed))
    }

    /// Each group comes once, in a batch that fits the memory limit.
    pub fn for_each_batch(self, folder: &Folder, mut each: impl FnMut(Vec<Group>)) {
        match self {
            Self::InMemory(groups) => each(groups),
            Self::Sorted(mut sorter) => {
                let mut record = Vec::new();
                batches(folder, each, |bytes| {
                    sorter.next(&mut record).then(|| {
                        bytes.extend_from_slice(Type::BYTEA.image(&record[1]));
                        record[0].int()
                    })
                });
            }
            Self::Packed(packed) => {
                let mut rest = &packed[..];
                batches(folder, each, |bytes| {
                    let hash = codec::take_int_as(&mut rest)?;
                    bytes.extend_from_slice(codec::take_bytes(&mut rest)?);
                    Some(hash)
                });
            }
        }
    }
}

/// `next` appends a record's bytes and gives its hash.
fn batches(folder: &Folder, mut each: impl FnMut(Vec<Group>), mut next: impl FnMut(&mut Vec<u8>) -> Option<i64>) {
    let (mut bytes, mut states, mut memory) = (Vec::new(), Vec::new(), Memory::scratch());
    let mut ahead = next(&mut bytes);
    while ahead.is_some() {
        memory.turn(|| {
            let mut merger = Merger { folder, groups: Vec::new(), by_hash: Some(HashMap::default()) };
            let (mut room, mut last) = (memory_limit() as isize / 2, None);
            while ahead.is_some() && (room > 0 || ahead == last) {
                let (image, tally) =
                    folder.read_record(&mut &bytes[..], &mut states).expect("a spilled record is whole");
                merger.add(image, tally, &states);
                room -= (size_of::<Group>() + 2 * bytes.len() + size_of_val(&states[..])) as isize;
                bytes.clear();
                last = std::mem::replace(&mut ahead, next(&mut bytes));
            }
            each(merger.finish());
        });
    }
}
