//! What rules add to each row of a `COPY`, against check constraints with PostgreSQL's regular expressions.

use postgres::error::SqlState;

use super::{Figures, ensure};
use crate::options::Options;
use crate::server::{Database, Server};
use crate::{LINES, Result, rounds, sql};

/// One for each column that has rules.
const MISTAKES: [&str; 6] =
    ["email = 'ann'", "site = 'ftp://example.com'", "role = 'owner'", "code = 'abcd-1'", "name = NULL", "age = 151"];

pub fn copy(server: &Server, options: &Options) -> Result<Vec<Figures>> {
    let mut dbs = [server.database("none", false)?, server.database("checks", false)?, server.database("rules", true)?];
    for (db, limits) in dbs.iter_mut().zip(["", sql!("features/users_checks"), sql!("features/users_rules")]) {
        db.execute(&[sql!("features/users"), limits].concat())?;
    }
    let file = server.cluster.dir().join("users.tsv").display().to_string();
    dbs[0].execute(&server.sized(sql!("features/users_file")).replace("{file}", &file))?;

    let medians = rounds::medians("rules-copy", options.rounds.unwrap_or(5), &mut dbs, |db, _| {
        db.execute("TRUNCATE users")?;
        db.execute("CHECKPOINT")?;
        let time = db.time(&format!("COPY users FROM '{file}'"))?;
        ensure(db.number("SELECT count(*) FROM users")? == i64::from(LINES), "COPY lost rows")?;
        Ok(time / f64::from(LINES))
    })?;
    dbs[1..].iter_mut().try_for_each(|db| check_copy_refuses_mistakes(db, &file))?;
    Ok(vec![Figures::of_three(&medians)])
}

fn check_copy_refuses_mistakes(db: &mut Database, file: &str) -> Result<()> {
    for mistake in MISTAKES {
        db.execute(&format!(
            "CREATE TEMP TABLE wrong AS TABLE users LIMIT 1; UPDATE wrong SET {mistake};
             COPY wrong TO '{file}'; DROP TABLE wrong"
        ))?;
        let error = db.execute(&format!("COPY users FROM '{file}'")).err();
        let code = error.as_ref().and_then(|error| error.downcast_ref::<postgres::Error>()?.code());
        ensure(code == Some(&SqlState::CHECK_VIOLATION), &format!("{}: COPY did not refuse {mistake}", db.name))?;
    }
    Ok(())
}
