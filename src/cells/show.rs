//! `SHOW CELLS name`, which is a SELECT from the set.

use crate::jobs;
use crate::pg::equality::Equality;
use crate::pg::{Oid, catalog};
use crate::syntax::{Filter, Spliced, quote_ident};
use crate::things::visible_columns;

/// `offset` is that of the set's name.
pub fn show_sql(set: Oid, offset: usize, filter: &Filter) -> Spliced {
    let (mut sql, name) = (Spliced::default(), catalog::qualified(set));
    let key = visible_columns(set).swap_remove(0);
    let select = format!("SELECT * FROM {name}");
    match filter {
        Filter::None => sql.add(&select, offset),
        Filter::Where(condition) => {
            sql.add(&format!("{select} WHERE ("), offset).add_copy(condition).add(")", condition.offset)
        }
        Filter::Key(given) => {
            let column = format!("{}.{}", quote_ident(&catalog::name(set)), quote_ident(&key.name));
            sql.add(&format!("{select} WHERE {column} = CAST(("), given.offset)
                .add_copy(given)
                .add(&format!(") AS {})", key.ty.name()), given.offset)
        }
        Filter::Acts => sql.add(&jobs::edge_acts_sql(set, ""), offset),
    };
    if *filter != Filter::Acts && Equality::of(key.ty).is_sortable() {
        sql.add(" ORDER BY 1", offset);
    }
    sql
}
