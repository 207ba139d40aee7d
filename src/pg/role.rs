//! Running as another role, under its settings.

use super::local::Local;
use super::text::to_server;
use pgrx::pg_sys::{self, GucAction, GucContext, GucSource, Oid};
use std::ffi::{CStr, CString};

pub fn current() -> Oid {
    // SAFETY: takes no arguments.
    unsafe { pg_sys::GetUserId() }
}

static CALLER: Local<Option<Oid>> = Local::new();

/// The role that was current before asql began to run as others.
pub fn caller() -> Oid {
    CALLER.with(|caller| *caller).unwrap_or_else(current)
}

pub struct RunAs {
    role: Oid,
    settings: Vec<(&'static CStr, CString)>,
}

impl RunAs {
    pub fn new<'a>(role: Oid, settings: impl IntoIterator<Item = (&'static CStr, &'a str)>) -> Self {
        // SAFETY: `to_server` returns a terminated string.
        let encode = |value| unsafe { CStr::from_ptr(to_server(value)) }.to_owned();
        Self { role, settings: settings.into_iter().map(|(name, value)| (name, encode(value))).collect() }
    }

    pub fn and_setting(&self, name: &'static CStr, value: &CStr) -> Self {
        Self { role: self.role, settings: [&self.settings[..], &[(name, value.to_owned())]].concat() }
    }

    /// Leaves out the settings that PostgreSQL no longer accepts, and names one of them.
    pub fn drop_invalid_settings(&mut self) -> Option<String> {
        let (context, source, action) = (GucContext::PGC_USERSET, GucSource::PGC_S_SESSION, GucAction::GUC_ACTION_SAVE);
        let is_invalid = |(name, value): &mut (&CStr, CString)| {
            // SAFETY: the strings are terminated; this only checks the value, and reports nothing.
            unsafe {
                pg_sys::set_config_option(
                    name.as_ptr(),
                    value.as_ptr(),
                    context,
                    source,
                    action,
                    false,
                    pg_sys::DEBUG5 as i32,
                    false,
                ) == 0
            }
        };
        let mut settings = std::mem::take(&mut self.settings);
        let invalid = self.run_with_any_settings(|| settings.extract_if(.., is_invalid).last());
        self.settings = settings;
        invalid.map(|(name, _)| name.to_string_lossy().into_owned())
    }

    /// For SQL that asql wrote itself, and that runs no user's code.
    pub fn superuser() -> Self {
        let settings = [(c"search_path", "pg_catalog, pg_temp"), (c"client_min_messages", "warning")];
        Self::new(Oid::from_u32(pg_sys::BOOTSTRAP_SUPERUSERID), settings)
    }

    /// Leaves the settings alone, for work that only built-in immutable code does.
    pub fn run_with_any_settings<T>(&self, work: impl FnOnce() -> T) -> T {
        let (mut role, mut flags) = (Oid::INVALID, 0);
        let restricted = (pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION) as i32;
        // SAFETY: takes plain integers.
        unsafe {
            pg_sys::GetUserIdAndSecContext(&mut role, &mut flags);
            pg_sys::SetUserIdAndSecContext(self.role, flags | restricted);
        }
        struct Restore(Oid, i32, Option<Oid>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CALLER.with(|caller| *caller = self.2);
                // SAFETY: puts back what was read above.
                unsafe { pg_sys::SetUserIdAndSecContext(self.0, self.1) }
            }
        }
        let _restore = Restore(role, flags, CALLER.with(|caller| caller.replace(caller.unwrap_or(role))));
        work()
    }

    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        self.run_with_any_settings(|| with_settings(&self.settings, work))
    }
}

/// Runs `work` under these settings, and undoes any that it changes itself.
pub fn with_settings<T>(settings: &[(&CStr, impl AsRef<CStr>)], work: impl FnOnce() -> T) -> T {
    with_settings_as(GucContext::PGC_USERSET, settings, work)
}

pub(super) fn with_settings_as<T>(
    context: GucContext::Type,
    settings: &[(&CStr, impl AsRef<CStr>)],
    work: impl FnOnce() -> T,
) -> T {
    // SAFETY: all strings are terminated; the level is closed below, or by the abort.
    let level = unsafe {
        let level = pg_sys::NewGUCNestLevel();
        for (name, value) in settings {
            let (name, value) = (name.as_ptr(), value.as_ref());
            if CStr::from_ptr(pg_sys::GetConfigOption(name, false, false)) != value {
                let source = GucSource::PGC_S_SESSION;
                pg_sys::set_config_option(
                    name,
                    value.as_ptr(),
                    context,
                    source,
                    GucAction::GUC_ACTION_SAVE,
                    true,
                    0,
                    false,
                );
            }
        }
        level
    };
    let result = work();
    // SAFETY: closes the level opened above.
    unsafe { pg_sys::AtEOXact_GUC(false, level) };
    result
}
