//! `asql.live_state`: which relations are live, as their triggers say.

use super::SQL;
use crate::catalog::registry;
use crate::jobs::board::{self, Work};
use crate::pg::inval::{self, Recording, Watch};
use crate::pg::local::Local;
use crate::pg::prepared::Parameter;
use crate::pg::value::{Type, Value};
use crate::pg::{HashMap, Oid, catalog, xact};
use std::rc::Rc;

#[derive(Clone, PartialEq)]
pub struct Live {
    pub relation: Oid,
    pub epoch: i64,
    /// Of its columns, its key, and its row security.
    pub fingerprint: i64,
    pub channel: String,
    /// Empty while it has none.
    pub key: Vec<i16>,
    /// Itself and its partitions.
    pub tables: Vec<Oid>,
}

impl Live {
    /// Also gives the highest transaction whose keys are gone.
    pub fn read(row: &[Value]) -> (Self, i64) {
        let oids = |array: Value| array.elements().into_iter().map(Value::oid);
        let live = Self {
            relation: row[0].oid(),
            epoch: row[1].int(),
            fingerprint: row[2].int(),
            channel: row[3].text(),
            key: oids(row[4]).map(|number| number.to_u32() as i16).collect(),
            tables: oids(row[5]).collect(),
        };
        (live, row[6].int())
    }

    pub fn save(&self) {
        let key: Vec<Oid> = self.key.iter().map(|&number| Oid::from_u32(number as u32)).collect();
        let array = |oids: &[Oid]| (Type::oid_array(), oids.into());
        let (relation, channel) = (self.relation.typed(), self.channel.as_str().typed());
        SQL.run(
            "save",
            &[relation, self.epoch.typed(), self.fingerprint.typed(), channel, array(&key), array(&self.tables)],
        );
        changed();
    }

    pub fn remove(&self) {
        SQL.run("remove", &[self.relation.typed()]);
        changed();
    }
}

fn changed() {
    lives().table.into_iter().for_each(inval::invalidate);
    xact::next_command();
    // For the pruning.
    board::post_at_commit(Work::Upkeep, 0);
}

/// For when rows have changed whose keys are not known: every follower must start again.
pub fn restart(relation: Oid) {
    if let Some(live) = lives().of(relation) {
        Live { epoch: xact::wall_clock(), ..Live::clone(live) }.save();
        super::log::announce_at_commit(relation);
    }
}

/// The table as this backend last read it.
pub struct Lives {
    pub table: Option<Oid>,
    /// By each of their tables.
    by_table: HashMap<Oid, Rc<Live>>,
    watch: Watch,
}

impl Lives {
    /// By the relation itself, or one of its partitions.
    #[inline]
    pub fn of(&self, table: Oid) -> Option<&Rc<Live>> {
        self.by_table.get(&table)
    }

    pub fn all(&self) -> impl Iterator<Item = &Rc<Live>> {
        self.by_table.iter().filter(|(table, live)| **table == live.relation).map(|(_, live)| live)
    }

    #[cold]
    fn load() -> Self {
        let (recording, mut by_table) = (Recording::start(), HashMap::default());
        let table = registry().table.and_then(|_| catalog::find_relation("asql", "live_state"));
        for table in table.iter().copied() {
            catalog::scan(table, None, |row| {
                let live = Rc::new(Live::read(row.values).0);
                by_table.extend(live.tables.iter().map(|&table| (table, live.clone())));
            });
        }
        Self { table, by_table, watch: recording.watch(table) }
    }
}

static LIVES: Local<Option<Rc<Lives>>> = Local::new();

#[inline]
pub fn lives() -> Rc<Lives> {
    LIVES.with(|cached| cached.clone()).filter(|lives| lives.watch.is_intact()).unwrap_or_else(|| {
        let lives = Rc::new(Lives::load());
        LIVES.with(|cached| cached.replace(lives.clone()));
        lives
    })
}
