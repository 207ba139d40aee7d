//! Whether the database's asql is the version of this library.
//!
//! While it is not, the library cannot read its own tables. So its hooks and workers stand aside, as if the extension
//! were absent, and whatever would need it fails: its statements, its functions and so every write that a trigger of
//! its watches, and DDL on such a table. Letting those writes through was rejected: their actions would be lost.

use super::error::{Code, Error, OrRaise};
use super::expr::Expr;
use super::inval::{Recording, Watch};
use super::local::{Flag, Local};
use super::text::from_server;
use super::{catalog, xact};
use pgrx::pg_sys::{self, NodeTag, Oid};
use std::rc::Rc;

const LIBRARY: &str = env!("CARGO_PKG_VERSION");

/// Its OID and its version.
type Installed = Option<(Oid, Rc<str>)>;

static INSTALLED: Local<Option<(Watch, Installed)>> = Local::new();
static UPDATING: Flag = Flag::new();
static AFTER_UPDATE: Local<Option<fn()>> = Local::new();

/// `handler` runs at the end of `ALTER EXTENSION asql UPDATE`, in its transaction. Must be called at preload.
pub fn on_update(handler: fn()) {
    AFTER_UPDATE.with(|own| *own = Some(handler));
}

fn read_installed() -> Installed {
    let mut installed = None;
    catalog::scan(pg_sys::ExtensionRelationId, None, |row| {
        let column = |number: u32| row.values[number as usize - 1];
        // SAFETY: a name is terminated.
        if unsafe { from_server(column(pg_sys::Anum_pg_extension_extname).datum().cast_mut_ptr()) } == "asql" {
            installed = Some((row.values[0].oid(), column(pg_sys::Anum_pg_extension_extversion).text().into()));
        }
    });
    installed
}

/// `None` also while its tables hold no meaning: in `pg_upgrade`, logical decoding and an update's script.
#[inline]
fn installed() -> Installed {
    if UPDATING.is_raised() || xact::is_binary_upgrade() {
        return None;
    }
    let known =
        INSTALLED.with(|known| known.as_ref().filter(|(watch, _)| watch.is_intact()).map(|known| known.1.clone()));
    known.unwrap_or_else(|| {
        // SAFETY: takes no arguments.
        if unsafe { pg_sys::HistoricSnapshotActive() } {
            return None;
        }
        // Creating or dropping the extension changes functions, which ends any watch.
        let (recording, installed) = (Recording::start(), read_installed());
        let watch = recording.watch([]);
        INSTALLED.with(|known| *known = Some((watch, installed.clone())));
        installed
    })
}

#[inline]
fn installed_version() -> Option<Rc<str>> {
    installed().map(|(_, version)| version)
}

/// `DROP EXTENSION` takes this lock first, and then those of asql's tables, in an order of its own. So a worker that
/// begins with it holds none of those while it waits.
pub(super) fn keep_installed() {
    if let Some((extension, _)) = installed() {
        // SAFETY: takes plain integers.
        unsafe { pg_sys::LockDatabaseObject(pg_sys::ExtensionRelationId, extension, 0, pg_sys::AccessShareLock as i32) }
    }
}

pub fn is_usable() -> bool {
    installed_version().is_some_and(|version| &*version == LIBRARY)
}

#[inline]
pub fn check_version() -> Result<(), Error> {
    installed_version().filter(|version| &**version != LIBRARY).map_or(Ok(()), |version| Err(mismatch(&version)))
}

#[cold]
fn mismatch(installed: &str) -> Error {
    let numbers = |version: &str| version.split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>();
    let hint = if numbers(installed) > numbers(LIBRARY) {
        format!("Install asql {installed}, and restart the server.")
    } else {
        "Run ALTER EXTENSION asql UPDATE in this database.".into()
    };
    let message = format!("the server has loaded asql {LIBRARY}, but this database has asql {installed}");
    Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        .with_detail("Until they match, asql does nothing here, and the tables that it watches cannot be changed.")
        .with_hint(hint)
}

/// Whether this is `ALTER EXTENSION asql UPDATE`.
pub(super) fn is_update(statement: Expr) -> bool {
    // SAFETY: the type goes with the tag, and the name is terminated.
    unsafe {
        let alter = statement.cast::<pg_sys::AlterExtensionStmt>(NodeTag::T_AlterExtensionStmt);
        alter.is_some_and(|alter| from_server(alter.extname) == "asql") && !xact::is_binary_upgrade()
    }
}

pub(super) fn around_update(run: impl FnOnce()) {
    UPDATING.raised(run);
    // No cache follows pg_extension itself. This ends every watch, in every backend.
    // SAFETY: takes a plain integer.
    unsafe { pg_sys::CacheInvalidateCatalog(pg_sys::ProcedureRelationId) };
    xact::end_command();
    refuse_other_version();
    AFTER_UPDATE.with(|handler| *handler).into_iter().for_each(|handler| handler());
}

/// After a script has run. New files do not replace the library that the server has loaded.
pub(super) fn refuse_other_version() {
    if let Some(version) = installed_version().filter(|version| &**version != LIBRARY) {
        let message = format!("asql {version} cannot be set up while the server has loaded asql {LIBRARY}");
        Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .with_hint("If new files have been installed, restart the server first.")
            .raise();
    }
}

fn watched_tables() -> Vec<Oid> {
    // SAFETY: takes a plain integer.
    let is_ours = |function: Oid| catalog::schema_name(unsafe { pg_sys::get_func_namespace(function) }) == "asql";
    catalog::tables_with_trigger(is_ours)
}

/// For DDL while the versions differ. What it did to a watched table could not be made up for later.
pub(super) fn around_unfollowed_ddl(run: impl FnOnce()) {
    let (watched, recording) = (watched_tables(), Recording::start());
    run();
    if xact::has_written() {
        xact::next_command();
        let changed = recording.finish();
        if changed.unknown || watched.iter().any(|table| changed.relations.contains(table)) {
            // Dropping the extension ends the difference.
            check_version().or_raise();
        }
    }
}
