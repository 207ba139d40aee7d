//! What the queries gave at each moment, and the edges, previews and history that must follow from it.

use std::collections::{BTreeMap, BTreeSet};

use super::Case;
use super::schema::Schema;
use crate::harness::Conn;

#[derive(PartialEq)]
struct Row {
    /// As `jsonb`.
    values: String,
    /// Those of the conditions that hold.
    labels: Vec<String>,
}

/// The result of every Thing's and set's query, by name, key and subgroup.
pub struct Picture(BTreeMap<[String; 3], Row>);

pub struct Change<'a> {
    name: &'a str,
    key: &'a str,
    before: Option<&'a Row>,
    after: Option<&'a Row>,
}

impl Picture {
    pub fn take(conn: &Conn, schema: &Schema) -> Picture {
        let mut rows = BTreeMap::new();
        for oracle in schema.objects() {
            let labels = oracle.rules.iter().map(|(label, test)| format!(", CASE WHEN {test} THEN '{label}' END"));
            let (key, query, labels) = (oracle.key, &oracle.with_subgroup, labels.collect::<String>());
            let sql = format!("SELECT {key}, subgroup, to_jsonb(_row) - 'subgroup'{labels} FROM ({query}) _row");
            for line in conn.rows(&sql) {
                let fields: Vec<String> = line.split('|').map(str::to_owned).collect();
                let [key, subgroup, values, labels @ ..] = &fields[..] else { unreachable!() };
                let labels = labels.iter().filter(|label| *label != "NULL").cloned().collect();
                let place = [&oracle.thing.name, key, subgroup].map(String::clone);
                assert!(rows.insert(place, Row { values: values.clone(), labels }).is_none(), "{line} is there twice");
            }
        }
        Picture(rows)
    }

    pub fn changes_to<'a>(&'a self, later: &'a Picture) -> impl Iterator<Item = Change<'a>> {
        let places: BTreeSet<_> = self.0.keys().chain(later.0.keys()).collect();
        let change = |place: &'a [String; 3]| {
            let [name, key, _] = place;
            Change { name, key, before: self.0.get(place), after: later.0.get(place) }
        };
        places.into_iter().map(change).filter(|change| change.before != change.after)
    }
}

impl Change<'_> {
    fn rises(&self) -> Vec<&str> {
        let was_on = |label| self.before.is_some_and(|row| row.labels.contains(label));
        let labels = self.after.iter().flat_map(|row| &row.labels);
        labels.filter(|label| !was_on(label)).map(String::as_str).collect()
    }

    fn sides(&self) -> [&str; 2] {
        [self.before, self.after].map(|row| row.map_or("NULL", |row| &row.values))
    }

    /// Its row in the answer of `WHAT IF`.
    pub fn preview(&self) -> String {
        let kind = match (self.before, self.after) {
            (None, _) => "new",
            (_, None) => "gone",
            _ => "changed",
        };
        let (rises, [before, after]) = (self.rises(), self.sides());
        let acts = if rises.is_empty() { "NULL".to_owned() } else { rises.join(", ") };
        [self.name, self.key, kind, before, after, &acts].join("|")
    }
}

/// Follows a case from one commit to the next.
pub struct Ledger<'a> {
    case: &'a Case<'a>,
    latest: Picture,
    /// The notes that the actions must leave.
    edges: Vec<String>,
    /// A Thing, a time, and the rows that its query gave then.
    results: Vec<(&'a str, String, Vec<String>)>,
}

impl<'a> Ledger<'a> {
    pub fn open(case: &'a Case<'a>) -> Ledger<'a> {
        let latest = Picture::take(case.db, &case.schema);
        let mut ledger = Ledger { case, latest, edges: Vec::new(), results: Vec::new() };
        ledger.record_results();
        ledger
    }

    /// Call this after each transaction, before another commits.
    pub fn record(&mut self) {
        self.case.transcript.assert_clean();
        let picture = Picture::take(self.case.db, &self.case.schema);
        for change in self.latest.changes_to(&picture) {
            let (name, [_, values]) = (change.name, change.sides());
            self.edges.extend(change.rises().iter().map(|label| format!("{name} {label} {values}")));
        }
        self.latest = picture;
        self.record_results();
    }

    fn record_results(&mut self) {
        let Case { db, schema, transcript } = self.case;
        let time = db.now();
        transcript.record("reader", &format!("SELECT '{time}'"));
        for oracle in schema.objects().filter(|oracle| oracle.keeps_history) {
            self.results.push((&oracle.thing.name, time.clone(), db.rows(&oracle.thing.query)));
        }
    }

    /// Every edge acted once, with its values, nothing else acted, and `AS OF` gives each result again.
    pub fn close(self) {
        let Case { db, transcript, .. } = self.case;
        transcript.compare("the actions", db.take_notes(), self.edges);
        for (name, time, expected) in self.results {
            let show = format!("SHOW THING {name} AS OF '{time}'");
            let without_version_time_and_cause = |row: &String| row.rsplitn(4, '|').last().unwrap().to_owned();
            transcript.compare(&show, db.rows(&show).iter().map(without_version_time_and_cause).collect(), expected);
        }
    }
}
