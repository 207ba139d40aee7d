//! Sealing and opening secrets with the server's key file.

use super::witness::{is_key_needed, update_witness};
use super::{SQL, check_owner, claim_name};
use crate::crypto::Key;
use crate::pg::Oid;
use crate::pg::error::{Code, Error, OrRaise};
use crate::pg::prepared::Parameter;
use crate::pg::value::{Type, Value};
use crate::syntax::{IfExists, Object};
use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};
use std::ffi::CString;
use std::io::ErrorKind;
use std::path::PathBuf;
use zeroize::Zeroizing;

const LONGEST_VALUE: usize = 64 * 1024;

static KEY_FILE: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(Some(c"asql.key"));

pub fn init() {
    let (about, more) =
        (c"The file that holds the key of all secrets.", c"A relative path is within the data directory.");
    GucRegistry::define_string_guc(
        c"asql.key_file",
        about,
        more,
        &KEY_FILE,
        GucContext::Sighup,
        GucFlags::SUPERUSER_ONLY,
    );
}

/// A backend's working directory is the data directory.
fn key_file() -> PathBuf {
    KEY_FILE.get().unwrap_or_default().to_string_lossy().into_owned().into()
}

/// Jobs wait for as long as they get this code, and use up no try.
fn key_error(problem: &str) -> Error {
    let error = Error::new(Code::ERRCODE_CONFIG_FILE_ERROR, format!("key file \"{}\" {problem}", key_file().display()));
    error.with_hint("Put back the file that the secrets were made with, or point asql.key_file at it.")
}

fn key(may_create: bool) -> Result<Key, Error> {
    let key = match Key::read(&key_file()) {
        Err(error) if error.kind() == ErrorKind::NotFound && may_create => {
            // Another database may have made the key, and its first secret, since the first look.
            if is_key_needed() { Key::read(&key_file()) } else { Key::create(&key_file()) }
        }
        other => other,
    };
    key.map_err(|error| key_error(&format!("cannot be read: {error}")))
}

pub fn create_secret(name: &str, value: &str, if_exists: IfExists) {
    if value.len() > LONGEST_VALUE {
        Error::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, format!("secret \"{name}\" is too long"))
            .with_hint("Keep it within 64 kB.")
            .raise();
    }
    let Some(deed) = claim_name(Object::Secret, name, if_exists) else { return };
    let sealed = key(true).or_raise().seal(name, value.as_bytes());
    SQL.run("save_secret", &[name.typed(), deed.as_str().typed(), (Type::BYTEA, Value::bytea(&sealed))]);
    update_witness();
}

pub fn check_use(name: &str, user: Oid) -> Result<(), Error> {
    check_owner(Object::Secret, name, user)
}

/// For `user`, who must have the rights of its owner.
pub fn reveal(name: &str, user: Oid) -> Result<Zeroizing<String>, Error> {
    check_use(name, user)?;
    let (key, sealed) = (key(false)?, SQL.one("sealed", &[name.typed()]));
    let value = sealed
        .and_then(|sealed| key.open(name, Type::BYTEA.image(&sealed)))
        .ok_or_else(|| key_error(&format!("does not open secret \"{name}\"")))?;
    Ok(Zeroizing::new(String::from_utf8_lossy(&value).into_owned()))
}
