//! Secrets, mailers and crons follow their owners as PostgreSQL's own objects do.

use super::private_database;
use crate::harness::NO_ROWS;

const OWNERS: &str =
    "SELECT owner FROM asql.secrets UNION ALL SELECT owner FROM asql.mailers UNION ALL SELECT owner FROM asql.crons";

#[test]
fn they_follow_a_rename_and_a_reassignment_and_go_with_their_owner() {
    let db = private_database(&[]);
    db.run(
        "CREATE ROLE carol; SET ROLE carol;
         CREATE SECRET token AS 'value';
         CREATE MAILER office HOST '127.0.0.1' FROM 'a@b.invalid';
         CREATE CRON leap '0 0 29 2 *' DO SELECT 1 TO CURRENT_USER;
         RESET ROLE",
    );
    db.fails("DROP ROLE carol").with_code("2BP01");
    db.run("ALTER ROLE carol RENAME TO caroline; CREATE ROLE carol");
    assert_eq!(db.rows(OWNERS), ["caroline"; 3]);
    db.run("REASSIGN OWNED BY caroline TO bob");
    assert_eq!(db.rows(OWNERS), ["bob"; 3]);
    db.run("BEGIN; SAVEPOINT s; DROP OWNED BY bob; ROLLBACK TO s; COMMIT");
    assert_eq!(db.rows(OWNERS), ["bob"; 3]);
    db.run("DROP OWNED BY bob");
    assert_eq!(db.rows(OWNERS), NO_ROWS);
}
