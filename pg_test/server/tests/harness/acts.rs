//! An action that leaves a note, and the notes that were left.
//!
//! A job exists from the commit that causes it, so once no job is left, every note is there.

use super::Conn;

pub const TABLE: &str =
    "CREATE TABLE notes (n bigint GENERATED ALWAYS AS IDENTITY, what text); GRANT ALL ON notes TO PUBLIC";

/// An action that notes a list of expressions, with spaces between their values.
pub fn note(expressions: &str) -> String {
    format!("DO INSERT INTO notes (what) VALUES (concat_ws(' ', {expressions})) TO CURRENT_USER")
}

impl Conn {
    /// The notes since the last call, in the order in which they were left.
    #[track_caller]
    pub fn take_notes_in_order(&self) -> Vec<String> {
        self.until("NOT EXISTS (SELECT FROM asql.jobs WHERE state <> 'dead' AND last_error IS NULL)");
        assert_eq!(self.rows("SELECT source, last_error FROM asql.jobs"), super::NO_ROWS);
        self.rows("WITH taken AS (DELETE FROM notes RETURNING *) SELECT what FROM taken ORDER BY n")
    }

    /// Sorted, since the actions of different keys run in any order.
    #[track_caller]
    pub fn take_notes(&self) -> Vec<String> {
        let mut notes = self.take_notes_in_order();
        notes.sort();
        notes
    }

    /// Runs each step, and checks the notes that it leads to.
    #[track_caller]
    pub fn assert_notes(&self, steps: &[(&str, &[&str])]) {
        for (sql, expected) in steps {
            self.run(sql);
            assert_eq!(self.take_notes(), *expected, "{sql}");
        }
    }
}
