//! From a changed row to the log's entries.

use super::log::{self, Entry};
use super::{Live, lives};
use crate::pg::inval::{Recording, Watch};
use crate::pg::local::Local;
use crate::pg::lock::Mode;
use crate::pg::relation::Relation;
use crate::pg::trigger::Row;
use crate::pg::value::{Column, Type, Value, put_row};
use crate::pg::{HashMap, Oid, catalog};
use std::rc::Rc;

static TAPS: Local<HashMap<Oid, (Rc<Tap>, Watch)>> = Local::new();

/// Where the rows of one table, which may be a partition, enter the log.
pub struct Tap {
    pub live: Rc<Live>,
    key: Picked,
    /// Under row security, a reader may hear that a row is gone only if they could read it.
    whole: Option<Picked>,
}

struct Picked {
    numbers: Vec<i16>,
    types: Vec<Type>,
}

impl Picked {
    fn of<'a>(table: Oid, columns: impl Iterator<Item = &'a Column>) -> Self {
        let number = |column: &Column| {
            catalog::column_number(table, &column.name).expect("a partition has its parent's columns")
        };
        let (numbers, types) = columns.map(|column| (number(column), column.ty)).unzip();
        Self { numbers, types }
    }

    fn image(&self, row: &impl Row) -> Vec<u8> {
        let (mut values, mut image): (smallvec::SmallVec<[_; 4]>, _) =
            (smallvec::smallvec![Value::NULL; self.numbers.len()], Vec::new());
        row.read(&self.numbers, &mut values);
        put_row(&mut image, &self.types, values);
        image
    }
}

impl Tap {
    /// `None` unless it is live.
    #[inline]
    pub fn of(table: Oid) -> Option<Rc<Self>> {
        let live = lives().of(table)?.clone();
        let is_current = |(tap, watch): &&(Rc<Self>, Watch)| Rc::ptr_eq(&tap.live, &live) && watch.is_intact();
        TAPS.with(|all| Some(all.get(&table).filter(is_current)?.0.clone())).or_else(|| Self::open(table, live))
    }

    #[cold]
    fn open(table: Oid, live: Rc<Live>) -> Option<Rc<Self>> {
        let (recording, root) = (Recording::start(), Relation::open(live.relation, Mode::AccessShare));
        let columns = root.columns();
        let key: Vec<&Column> = live
            .key
            .iter()
            .map(|number| Some(&columns.iter().find(|(own, _)| own == number)?.1))
            .collect::<Option<_>>()?;
        let whole = root.has_row_security().then(|| Picked::of(table, columns.iter().map(|(_, column)| column)));
        let (watch, tap) = (
            recording.watch([table, live.relation]),
            Rc::new(Self { key: Picked::of(table, key.into_iter()), whole, live }),
        );
        TAPS.with(|all| {
            all.retain(|_, (_, watch)| watch.is_intact());
            all.insert(table, (tap.clone(), watch))
        });
        Some(tap)
    }

    pub fn record(&self, old: Option<&impl Row>, new: Option<&impl Row>) {
        let (old_key, new_key) = (old.map(|row| self.key.image(row)), new.map(|row| self.key.image(row)));
        let old_row = self.whole.as_ref().zip(old).map_or_else(Vec::new, |(whole, row)| whole.image(row));
        old_key.iter().for_each(|key| log::add(&self.live, Entry { key, old_row: &old_row }));
        new_key
            .iter()
            .filter(|&key| old_key.as_ref() != Some(key))
            .for_each(|key| log::add(&self.live, Entry { key, old_row: &[] }));
    }
}
