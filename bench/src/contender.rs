//! The ways to keep a summary. Each makes a relation named `summary`.

use crate::grouping::Grouping;
use crate::sql;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Contender {
    NoSummary,
    Row,
    Deferred,
    Statement,
    Thing,
    Cells,
}

impl Contender {
    pub const ALL: [Contender; 6] = [
        Contender::NoSummary,
        Contender::Row,
        Contender::Deferred,
        Contender::Statement,
        Contender::Thing,
        Contender::Cells,
    ];

    /// As on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Contender::NoSummary => "none",
            Contender::Row => "row",
            Contender::Deferred => "deferred",
            Contender::Statement => "statement",
            Contender::Thing => "thing",
            Contender::Cells => "cells",
        }
    }

    pub fn heading(self) -> &'static str {
        match self {
            Contender::NoSummary => "No summary",
            Contender::Row => "Row trigger",
            Contender::Deferred => "Deferred trigger",
            Contender::Statement => "Statement trigger",
            Contender::Thing => "Thing",
            Contender::Cells => "Cells",
        }
    }

    pub fn is_trigger(self) -> bool {
        matches!(self, Contender::Row | Contender::Deferred | Contender::Statement)
    }

    pub fn needs_asql(self) -> bool {
        self != Contender::NoSummary && !self.is_trigger()
    }

    /// A set has one table.
    pub fn can_keep(self, grouping: Grouping) -> bool {
        self != Contender::Cells || grouping != Grouping::Salesman
    }

    /// Builds the summary, and whatever keeps it current.
    pub fn create_sql(self, grouping: Grouping) -> String {
        let (summary, row_functions) = (sql!("triggers/summary"), sql!("triggers/row_functions"));
        let mut parts = match self {
            Contender::NoSummary => vec![],
            Contender::Row => vec![summary, row_functions, sql!("triggers/row")],
            Contender::Deferred => vec![summary, row_functions, sql!("triggers/deferred")],
            Contender::Statement => vec![summary, sql!("triggers/statement")],
            Contender::Thing => vec![sql!("thing")],
            Contender::Cells => vec![sql!("cells")],
        };
        if self.is_trigger() && grouping == Grouping::Salesman {
            parts.push(sql!("triggers/orders"));
        }
        grouping.render(&parts.concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::Server;

    /// A rival that skipped some of the work would make the ratios meaningless.
    #[test]
    fn the_triggers_are_exact_after_every_kind_of_change() {
        let server = Server::start(1000, false).unwrap();
        for contender in Contender::ALL.into_iter().filter(|c| c.is_trigger()) {
            for grouping in [Grouping::Order, Grouping::Warehouse, Grouping::Salesman] {
                let mut db = server.database(contender.name(), false).unwrap();
                db.execute(&contender.create_sql(grouping)).unwrap();
                for change in sql!("triggers/churn").split("\n\n") {
                    db.execute(change).unwrap();
                    let checked = db.check_summary(grouping);
                    assert!(checked.is_ok(), "{grouping:?}, {change}: {checked:?}");
                }
                db.execute("INSERT INTO summary VALUES (1, 1, 1, 1)").unwrap();
                assert!(db.check_summary(grouping).is_err());
            }
        }
    }
}
