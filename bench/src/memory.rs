//! The bytes that a key takes: an integer, with two counts and a bit.

use crate::contender::Contender;
use crate::server::Server;
use crate::{Result, sql};

pub const NAME: &str = "memory";
pub const TARGET: f64 = 40.0;

/// Bytes per key.
pub struct Sizes {
    /// With its primary key.
    pub table: f64,
    pub set: f64,
}

pub fn run(server: &Server) -> Result<Sizes> {
    let mut db = server.database(Contender::Cells.name(), true)?;
    db.execute(sql!("picking_table"))?;
    db.execute(sql!("picking_cells"))?;
    db.check_set_is_active()?;
    let row = db.row(sql!("picking_sizes"))?;
    if !row.get::<_, bool>(2) {
        return Err("the set and the table differ".into());
    }
    Ok(Sizes { table: row.get(0), set: row.get(1) })
}
