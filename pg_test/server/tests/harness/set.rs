//! The query that a set must equal, and proof that memory gave an answer.

use std::borrow::Borrow;

use super::{Conn, Thing, wait_until};

/// Turns `name KIND ...` into a column. Bits are counted, which is not how the extension puts them.
fn column(cell: &str) -> String {
    let (name, kind) = cell.split_once(' ').expect("a cell starts with its name");
    let value = if let Some(bit) = kind.strip_prefix("BIT ") {
        let (quantifier, condition) = bit.split_once(' ').expect("a bit has a condition");
        let test = match quantifier {
            "ALL" => "= count(*)",
            "ANY" => "> 0",
            "NONE" => "= 0",
            _ => panic!("no such bit: {cell}"),
        };
        format!("count(*) FILTER (WHERE {condition}) {test}")
    } else {
        let (measure, condition) = kind.split_once(" WHEN ").unwrap_or((kind, "true"));
        format!("{} FILTER (WHERE {condition})", if measure == "COUNT" { "count(*)" } else { measure })
    };
    format!("{value} AS {name}")
}

impl Thing {
    /// Describes a set that exists already.
    pub fn set(name: &str, table: &str, key: &str, cells: &[impl Borrow<str>]) -> Thing {
        let columns: Vec<String> = cells.iter().map(|cell| column(cell.borrow())).collect();
        let query = format!("SELECT {key}, {} FROM {table} WHERE num_nulls({key}) = 0 GROUP BY 1", columns.join(", "));
        let mut set = Thing::new(name, &query);
        set.is_set = true;
        set
    }
}

impl Conn {
    /// Runs `CREATE CELLS name ON table KEY key (cells)`.
    #[track_caller]
    pub fn set(&self, name: &str, table: &str, key: &str, cells: &[impl Borrow<str>]) -> Thing {
        self.run(&format!("CREATE CELLS {name} ON {table} KEY {key} ({})", cells.join(", ")));
        Thing::set(name, table, key, cells)
    }

    /// The names of all sets.
    pub fn sets(&self) -> Vec<String> {
        self.rows("SELECT cells FROM asql.cells ORDER BY 1")
    }

    /// The rows of `sql`, and the number of scans of the user's tables that it took.
    #[track_caller]
    pub fn rows_and_scans(&self, sql: &str) -> (Vec<String>, i64) {
        let scans = "SELECT coalesce(sum(seq_scan + coalesce(idx_scan, 0)), 0)
                     FROM pg_stat_xact_user_tables WHERE schemaname NOT LIKE 'asql%'";
        // One message is one transaction, so the counts are not flushed in between.
        let mut rows = self.rows(&format!("{scans}; {sql}; {scans}"));
        let [after, before] = [rows.pop().unwrap(), rows.remove(0)].map(|count| count.parse::<i64>().unwrap());
        (rows, after - before)
    }

    /// The rows of `sql`, which must not scan any table.
    #[track_caller]
    pub fn read_from_memory(&self, sql: &str) -> Vec<String> {
        let (rows, scans) = self.rows_and_scans(sql);
        assert_eq!(scans, 0, "{sql} scanned a table");
        rows
    }

    #[track_caller]
    pub fn wait_for_state(&self, set: &Thing, pattern: &str) {
        let is_reached = format!("state LIKE '{pattern}'");
        wait_until(&format!("{} is {pattern}", set.name), || self.status(set, &is_reached) == "t");
    }

    /// Each set is right at once, and becomes current without being told to.
    #[track_caller]
    pub fn assert_loads(&self, sets: &impl AsRef<[Thing]>) {
        self.assert_exact(sets);
        sets.as_ref().iter().for_each(|set| self.wait_for_state(set, "active"));
        self.assert_current(sets);
    }
}
