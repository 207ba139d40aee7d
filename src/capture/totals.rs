//! A group's stored state: its row count, how many of those rows have other images of its keys than
//! the one that it shows, then each measure's state.

use super::{Folder, Group, State};
use crate::aggregate::codec;
use crate::pg::value::{Value, put_row, take_row};

#[derive(Clone, Copy)]
pub struct Totals {
    pub rows: i64,
    /// At least this many rows have the keys that the group shows.
    pub shown: i64,
}

impl Folder {
    /// Turns a difference into the whole group, by adding the keys and state that are stored, if any.
    /// `None` if the state cannot be read.
    #[inline]
    pub fn add_stored(&self, group: &mut Group, stored: Option<(&[Value], &[u8])>) -> Option<Totals> {
        let mut totals = Totals { rows: group.rows, shown: 0 };
        if let Some((keys, mut state)) = stored {
            let (rows, others): (i64, i64) = (codec::take_int_as(&mut state)?, codec::take_int_as(&mut state)?);
            for (measure, own) in self.measures.iter().zip(&mut group.states) {
                measure.merge(own, &measure.decode(&mut state)?);
            }
            totals = Totals { rows: totals.rows + rows, shown: rows - others };
            if !self.has_one_image_per_group() {
                group.keys = keys.into();
            }
        }
        if self.has_one_image_per_group() {
            return Some(Totals { shown: totals.rows, ..totals });
        }
        let mut image = Vec::new();
        put_row(&mut image, &self.key_types, group.keys.iter().copied());
        totals.shown += group.images.iter().find(|(other, _)| other[..] == image).map_or(0, |&(_, rows)| rows);
        if let Some((other, rows)) = group.images.iter().find(|&&(_, rows)| totals.shown <= 0 && rows > 0) {
            (group.keys, totals.shown) = (take_row(other, &self.key_types).collect(), *rows);
        }
        Some(totals)
    }
}

impl Totals {
    /// False if the group has lost an extreme, or the last row with its keys, and must be read again.
    #[inline]
    pub fn resolve(self, group: &mut Group) -> bool {
        self.rows > 0 && self.shown > 0 && group.states.iter_mut().all(State::resolve)
    }

    #[inline]
    pub fn encode(self, group: &Group, out: &mut Vec<u8>) {
        codec::put_int(out, self.rows.into());
        codec::put_int(out, (self.rows - self.shown).into());
        group.states.iter().for_each(|state| state.encode(out));
    }
}
