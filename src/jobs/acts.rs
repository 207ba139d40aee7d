//! `SHOW ... ACTS`.

use crate::pg::{Oid, catalog};

/// The latest jobs of a relation. `more` goes on with the select list.
pub fn acts_sql(relation: Oid, condition: &str, more: &str) -> String {
    let sql = include_str!("acts.sql").replace("{relation}", &catalog::regclass(relation));
    sql.replace("{more}", more).replace("{condition}", condition)
}

/// Naming the set or the Thing has the executor check the caller's rights on it.
pub fn edge_acts_sql(relation: Oid, more: &str) -> String {
    acts_sql(relation, &format!("NOT EXISTS (SELECT * FROM {} WHERE false)", catalog::qualified(relation)), more)
}
