//! A Thing beside the query it must equal. A set is checked in the same ways, so it is one too.

use super::{Conn, NO_ROWS};

#[derive(Clone)]
pub struct Thing {
    /// The relation to read.
    pub name: String,
    pub query: String,
    /// Rows are compared as text too, so that `1.0` differs from `1.00`.
    as_text: bool,
    pub is_set: bool,
}

impl Thing {
    /// Describes a Thing, or an `INTO` table, that exists already.
    pub fn new(name: &str, query: &str) -> Thing {
        Thing { name: name.to_owned(), query: query.to_owned(), as_text: true, is_set: false }
    }

    /// For results in which PostgreSQL itself may show any of several equal values.
    pub fn compared_by_value(mut self) -> Thing {
        self.as_text = false;
        self
    }

    /// The same rows under another name: after a rename, or in an `INTO` table.
    pub fn read_from(&self, name: &str) -> Thing {
        Thing { name: name.to_owned(), ..self.clone() }
    }

    /// One statement, hence one snapshot, that lists the rows only one side has.
    pub fn differences(&self, filter: &str) -> String {
        let Thing { name, query, .. } = self;
        let compared = if self.as_text { "_row::text" } else { "*" };
        format!(
            "WITH _thing AS MATERIALIZED (SELECT {compared} FROM {name} _row WHERE {filter}),
  _all AS MATERIALIZED ({query}),
  _query AS MATERIALIZED (SELECT {compared} FROM _all _row WHERE {filter})
SELECT 'only in {label}', * FROM (TABLE _thing EXCEPT ALL TABLE _query) _extra
UNION ALL
SELECT 'only in the query', * FROM (TABLE _query EXCEPT ALL TABLE _thing) _missing
LIMIT 20",
            label = name.replace('\'', "''"),
        )
    }
}

impl AsRef<[Thing]> for Thing {
    fn as_ref(&self) -> &[Thing] {
        std::slice::from_ref(self)
    }
}

impl Conn {
    /// Runs `CREATE THING name clauses AS query`.
    #[track_caller]
    pub fn thing(&self, name: &str, clauses: &str, query: &str) -> Thing {
        self.run(&format!("CREATE THING {name} {clauses} AS {query}"));
        Thing::new(name, query)
    }

    /// An expression over the Thing's row in `asql.things`, or the set's in `asql.cells`.
    #[track_caller]
    pub fn status(&self, thing: &Thing, expression: &str) -> String {
        let name = thing.name.replace('\'', "''");
        let (view, column) = if thing.is_set { ("asql.cells", "cells") } else { ("asql.things", "thing") };
        self.row(&format!("SELECT {expression} FROM {view} WHERE {column} = '{name}'::regclass::text"))
    }

    #[track_caller]
    pub fn counter(&self, thing: &Thing, column: &str) -> i64 {
        self.status(thing, column).parse().expect("not an integer")
    }

    /// The names of all Things.
    pub fn things(&self) -> Vec<String> {
        self.rows("SELECT thing FROM asql.things ORDER BY 1")
    }

    /// Each Thing equals its query, by whatever means.
    #[track_caller]
    pub fn assert_exact(&self, things: &impl AsRef<[Thing]>) {
        for thing in things.as_ref() {
            assert_eq!(self.rows(&thing.differences("true")), NO_ROWS);
        }
    }

    /// Each Thing equals its query because its stored rows do.
    #[track_caller]
    pub fn assert_current(&self, things: &impl AsRef<[Thing]>) {
        self.assert_exact(things);
        for thing in things.as_ref() {
            let name = &thing.name;
            assert_eq!(self.status(thing, "state"), "active", "{name}");
            let kind = if thing.is_set { "CELLS" } else { "THING" };
            assert_eq!(self.rows(&format!("VERIFY {kind} {name}")), NO_ROWS, "{name}");
            if thing.is_set {
                self.read_from_memory(&format!("SELECT count(*) FROM {name}"));
            }
        }
    }

    #[track_caller]
    pub fn assert_stale(&self, thing: &Thing) {
        let state = self.status(thing, "state");
        assert!(state.starts_with("stale: "), "{} is {state}", thing.name);
    }

    /// Each Thing follows `writes` group by group, without being computed whole.
    #[track_caller]
    pub fn assert_incremental(&self, things: &impl AsRef<[Thing]>, writes: impl FnOnce()) {
        let counters = |thing| {
            let groups = self.counter(thing, "recomputes");
            (groups, self.counter(thing, "full_recomputes"))
        };
        let before: Vec<_> = things.as_ref().iter().map(counters).collect();
        writes();
        self.assert_current(things);
        for (thing, (groups_before, whole_before)) in things.as_ref().iter().zip(before) {
            let (name, (groups, whole)) = (&thing.name, counters(thing));
            assert_eq!(whole, whole_before, "{name} was computed whole");
            assert!(groups > groups_before, "{name} recomputed no group");
        }
    }

    /// Runs each write in its own transaction, and checks the Things before and after its commit.
    #[track_caller]
    pub fn assert_follows(&self, things: &impl AsRef<[Thing]>, writes: &[&str]) {
        for write in writes {
            // The test runner shows this only on failure.
            println!("{write}");
            self.run(&format!("BEGIN; {write}"));
            self.assert_exact(things);
            println!("COMMIT");
            self.run("COMMIT");
            self.assert_exact(things);
        }
        self.assert_current(things);
    }
}
