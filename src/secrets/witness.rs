//! All databases share the key, but none can see another's secrets. So each that has any leaves an empty
//! file in the data directory.

use super::SQL;
use crate::pg::error::{Code, Error, OrRaise};
use crate::pg::{Oid, process, xact};
use std::fs;
use std::path::PathBuf;

fn path(database: Oid) -> PathBuf {
    format!("asql.secrets.{}", database.to_u32()).into()
}

pub(super) fn is_key_needed() -> bool {
    let is_witnessed = |&(database, _): &(Oid, bool)| database != xact::database() && path(database).exists();
    SQL.one("any_secret", &[]).is_some() || process::databases().iter().any(is_witnessed)
}

pub fn update_witness() {
    set_witness(SQL.one("any_secret", &[]).is_some());
}

pub fn set_witness(has_secrets: bool) {
    let path = path(xact::database());
    let result = match (has_secrets, path.exists()) {
        (true, false) => fs::write(&path, ""),
        (false, true) => fs::remove_file(&path),
        _ => Ok(()),
    };
    result
        .map_err(|error| Error::new(Code::ERRCODE_IO_ERROR, format!("cannot update \"{}\": {error}", path.display())))
        .or_raise();
}
