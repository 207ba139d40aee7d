//! Making a Thing's hidden objects. No one may create in their schema, so a superuser makes each
//! one, from text that runs no user's code, and hands it over.

use super::carry::Moves;
use crate::catalog::{Parts, STORE_SCHEMA};
use crate::pg::catalog::{self, Object};
use crate::pg::equality::Equality;
use crate::pg::lock::Mode;
use crate::pg::query::Query;
use crate::pg::relation::Relation;
use crate::pg::role::RunAs;
use crate::pg::value::{Column, Type};
use crate::pg::{Oid, spi};
use crate::syntax::{Kind, quote_ident};
use crate::things::compile::{History, Record, Thing};
use crate::things::engine::find_index;

/// A page is pruned once it is this full. New rows leave it far emptier.
pub(super) const FILL_FACTOR: u8 = 90;

fn create(parts: &Parts, suffix: &str, owner: Oid, statements: &str, finish: impl FnOnce(Oid)) -> Oid {
    RunAs::superuser().run(|| {
        spi::execute(statements);
        let relation = catalog::find_relation(STORE_SCHEMA, &parts.name(suffix)).expect("it was just made");
        finish(relation);
        // Default privileges would open it to roles that cannot read the Thing.
        for grantee in spi::texts(include_str!("grantees.sql"), &[(Type::OID, relation.into())]) {
            spi::execute(&format!("REVOKE ALL ON {} FROM {grantee}", parts.sql(suffix)));
        }
        catalog::change_owner(relation, owner);
        relation
    })
}

pub fn create_view(parts: &Parts, suffix: &str, query: Query, owner: Oid) -> Oid {
    let placeholder = |column: &Column| {
        format!(
            "CAST(NULL AS {}){} AS {}",
            column.ty.name_with_modifier(),
            column.ty.collate_clause(),
            quote_ident(&column.name)
        )
    };
    let list: Vec<_> = query.columns().iter().map(placeholder).collect();
    create(parts, suffix, owner, &format!("CREATE VIEW {} AS SELECT {}", parts.sql(suffix), list.join(", ")), |view| {
        query.store_as(view)
    })
}

/// Replaces whatever is there. Gives false if the stored rows were fine.
pub fn mend_store(thing: &Thing, owner: Oid, moves: &Moves) -> bool {
    let (parts, shape) = (&thing.parts, &thing.shape);
    if thing.options.kind() == Kind::Set
        || shape.find_store(parts).is_some() && !(thing.remembers() && moves.moves_any(shape.shown))
    {
        return false;
    }
    let sequence = parts.sql(Parts::VERSION);
    match parts.find(Parts::VERSION) {
        Some(_) => RunAs::superuser().run(|| spi::execute(&format!("ALTER SEQUENCE {sequence} OWNED BY NONE"))),
        None => _ = create(parts, Parts::VERSION, owner, &format!("CREATE SEQUENCE {sequence}"), drop),
    }
    let carried = parts.find(Parts::ROWS).filter(|_| thing.remembers()).and_then(|old| moves.stored_rows(thing, old));
    parts.find(Parts::ROWS).into_iter().for_each(|table| Object::Relation(table).remove());
    let table = parts.sql(Parts::ROWS);
    let index = index_sql(parts, Parts::INDEX, &table, &shape.columns(), &shape.indexed_places());
    let statements = format!("{}; {index}", table_sql(&table, &shape.columns(), FILL_FACTOR));
    let made = create(parts, Parts::ROWS, owner, &statements, drop);
    RunAs::superuser().run(|| spi::execute(&format!("ALTER SEQUENCE {sequence} OWNED BY {table}._version")));
    carried.into_iter().for_each(|rows| rows.write(thing, made, |row| shape.rehash(row)));
    true
}

pub(super) fn table_sql(table: &str, columns: &[Column], fill_factor: u8) -> String {
    let definitions: Vec<_> = columns.iter().map(Column::sql).collect();
    // A publication of all tables takes this one in too.
    format!(
        "CREATE TABLE {table} ({}) WITH (fillfactor = {fill_factor}); ALTER TABLE {table} REPLICA IDENTITY FULL",
        definitions.join(", ")
    )
}

fn index_sql(parts: &Parts, suffix: &str, table: &str, columns: &[Column], places: &[usize]) -> String {
    let indexed: Vec<_> = places.iter().map(|&place| quote_ident(&columns[place].name)).collect();
    format!("CREATE INDEX {} ON {table} ({})", quote_ident(&parts.name(suffix)), indexed.join(", "))
}

/// Makes, reshapes or drops it. With `rehash`, keys may hash differently than when they were recorded.
pub fn mend_history(thing: &Thing, owner: Oid, moves: &Moves, rehash: bool) {
    let (parts, shape, is_wanted) = (&thing.parts, &thing.shape, thing.options.keep_days > 0);
    let is_indexed_by_hash = !shape.key().fits_btree() && !shape.key().is_self_contained();
    let fits = || History::find(parts).is_some_and(|history| history.fits(shape));
    if is_wanted && !moves.moves_any(shape.visible) && !(rehash && is_indexed_by_hash) && fits() {
        return;
    }
    let old = parts.find(Parts::HISTORY);
    let carried = old.filter(|_| is_wanted).and_then(|old| moves.history(thing, old));
    old.into_iter().for_each(|table| Object::Relation(table).remove());
    if !is_wanted {
        return;
    }
    let (table, columns, [by_time, by_key]) =
        (parts.sql(Parts::HISTORY), History::columns(shape), History::indexed_places(shape));
    let statements = [
        table_sql(&table, &columns, 100),
        index_sql(parts, "_by_time", &table, &columns, &by_time),
        index_sql(parts, "_by_key", &table, &columns, &by_key),
        // A subscriber has a history of its own.
        format!(
            "CREATE TRIGGER local_only BEFORE INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW
             WHEN (asql.is_replicating()) EXECUTE FUNCTION asql.local_only()"
        ),
        format!("ALTER TABLE {table} ENABLE REPLICA TRIGGER local_only"),
    ];
    let made = create(parts, Parts::HISTORY, owner, &statements.join("; "), drop);
    carried.into_iter().for_each(|records| records.write(thing, made, |record| Record::rehash(record, shape)));
}

/// The statements that add the indexes which an `INTO` table lacks. The one on the key is only made
/// when asql's own is, so that users can drop it for one of their own.
pub fn missing_into_indexes(thing: &Thing, table: Oid) -> Vec<String> {
    let (relation, name) = (Relation::open(table, Mode::AccessShare), catalog::qualified(table));
    if find_index(table, &thing.shape).is_some() {
        return Vec::new();
    }
    let columns = relation.columns();
    let column = |place: usize| quote_ident(&columns[place].1.name);
    let groups: Vec<_> = thing.shape.visible_groups().map(|&(place, _)| column(place)).collect();
    let find = format!("CREATE INDEX ON {name} (asql.group_hash({}))", groups.join(", "));
    // A B-tree would refuse a long key, and with it the write that brought the key.
    let key: &Equality = thing.shape.key();
    let method = if key.fits_btree() { Some("btree") } else { key.is_hashable().then_some("hash") };
    let has_key_index = relation.indexes().iter().any(|index| index.columns.first() == Some(&columns[0].0));
    let by_key = method
        .filter(|_| !has_key_index)
        .map(|method| format!("CREATE INDEX ON {name} USING {method} ({})", column(0)));
    by_key.into_iter().chain([find]).collect()
}
