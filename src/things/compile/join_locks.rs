//! The locks that keep two commits, each changing one side of a join, from both missing the match.
//!
//! Commits that change the same side need nothing of each other. For members 0..n, lock `j` is taken
//! in one shared mode by those who change member `j`, and in another, which conflicts with the first,
//! by those who change a later one. Where all members join on one value, there is such a set of locks
//! for each value; otherwise one for the Thing.

use super::thing::Source;
use super::trace::{Edge, Trace};
use crate::capture::RowBag;
use crate::pg::equality::JoinHash;
use crate::pg::lock::{Mode, ValueLock};
use crate::pg::{HashMap, Oid};

#[derive(Default)]
pub struct JoinLocks {
    /// The source of each occurrence that takes part.
    members: Vec<usize>,
    /// For each member, the place of the shared value among its source's columns.
    values: Option<Vec<(usize, JoinHash)>>,
}

impl JoinLocks {
    /// `edges`, if given, are all that ties the `occurrences` together.
    pub fn new(trace: &Trace, sources: &[Source], occurrences: &[usize], edges: Option<&[&Edge]>) -> Self {
        let members: Vec<usize> =
            occurrences.iter().map(|&at| Source::index_of(sources, trace.occurrences[at].table)).collect();
        let values = edges.and_then(shared_value).and_then(|shared| {
            let place = |(occurrence, &source): (&usize, &usize)| {
                shared.get(occurrence).map(|&(column, hash)| (sources[source].place_of(column), hash))
            };
            occurrences.iter().zip(&members).map(place).collect()
        });
        Self { members, values }
    }

    /// `bags` gives the changed rows of a source.
    pub fn needed<'a, I: Iterator<Item = &'a RowBag>>(
        &self,
        view: Oid,
        sources: &[Source],
        bags: impl Fn(usize) -> I,
    ) -> Vec<ValueLock> {
        let mut changed = HashMap::<u32, u64>::default();
        for (member, &source) in self.members.iter().enumerate() {
            let mut note = |value| *changed.entry(value).or_default() |= 1 << member;
            for bag in bags(source).filter(|bag| bag.count() > 0) {
                match &self.values {
                    None => note(0),
                    Some(values) => bag.for_each(&sources[source].types, |row, _| {
                        let (place, hash) = values[member];
                        row[place].present().into_iter().for_each(|value| note(hash.hash(value)));
                    }),
                }
            }
        }
        let lock = |value, members: u64, member: usize| {
            let mode = match (members >> member & 1 == 1, members >> member > 1) {
                (true, true) => Mode::Exclusive,
                (true, false) => Mode::RowExclusive,
                (false, true) => Mode::Share,
                (false, false) => return None,
            };
            Some(ValueLock { object: view.to_u32(), space: member as u8 + 1, value, mode })
        };
        let locks = self.members.len().saturating_sub(1);
        changed
            .into_iter()
            .flat_map(|(value, members)| (0..locks).filter_map(move |member| lock(value, members, member)))
            .collect()
    }
}

/// Each occurrence's join column, if every edge uses that one column, hashed one way.
fn shared_value(edges: &[&Edge]) -> Option<HashMap<usize, (i16, JoinHash)>> {
    let mut shared = HashMap::default();
    for edge in edges {
        let hashes = edge.oriented(JoinHash::of(edge.test.oid, edge.test.collation)?);
        for (side, hash) in edge.sides().into_iter().zip(hashes) {
            let column = side.as_column()?;
            if *shared.entry(column.relation).or_insert((column.column, hash)) != (column.column, hash) {
                return None;
            }
        }
    }
    Some(shared)
}
