//! The recipes of docs/scaling.md, which need several servers.
//!
//! A `pgsql` block begins with `-- on` and the servers that run it. A `text` block after one is its last result.

use crate::harness::Conn;

const PAGE: &str = include_str!("../../../../docs/scaling.md");

pub struct Recipe(&'static str);

impl Recipe {
    pub fn under(heading: &str) -> Recipe {
        Recipe(PAGE.split("\n## ").find(|section| section.starts_with(heading)).expect("no such recipe"))
    }

    /// `addresses` turn those on the page into real ones. `settle` runs after each block.
    pub fn run(&self, servers: &[(&str, &Conn)], addresses: &[(&str, &str)], mut settle: impl FnMut()) {
        let (mut rows, mut results) = (Vec::new(), 0);
        for (tag, body) in self.0.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            if tag == "text" {
                let unpadded = |line: &str| line.split('|').map(str::trim).collect::<Vec<_>>().join("|");
                assert_eq!(rows, body.lines().skip(2).map(unpadded).collect::<Vec<_>>());
                results += 1;
            } else if tag == "pgsql" {
                let body = addresses.iter().fold(body.to_owned(), |body, (shown, real)| body.replace(shown, real));
                let (names, sql) = body.strip_prefix("-- on ").and_then(|it| it.split_once('\n')).expect("no server");
                for name in names.split(" and ") {
                    let (_, conn) = servers.iter().find(|server| server.0 == name).expect("no such server");
                    // One at a time, as psql sends them.
                    sql.split_terminator(";\n").for_each(|statement| rows = conn.rows(statement));
                }
                settle();
            }
        }
        assert!(results > 0, "the recipe shows no result");
    }
}
