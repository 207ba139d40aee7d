//! Running a `DO` in a worker.

use super::rights::{profile, role_setting};
use super::scope::{Occasion, Scope};
use crate::catalog::Settings;
use crate::pg::error::Error;
use crate::pg::local::Local;
use crate::pg::parse::Parsed;
use crate::pg::script::{Named, Script};
use crate::pg::snapshot::Pinned;
use crate::pg::{HashMap, Oid, session, settings};
use std::rc::Rc;
use std::time::Duration;

/// For a profile without a `statement_timeout` of its own. A cron has none.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const MOST_SCRIPTS: usize = 256;

/// Settings shape how a statement's literals are read, so they are part of the key.
type ScriptKey = (String, Vec<Named>, Settings, Oid);

static SCRIPTS: Local<HashMap<ScriptKey, Rc<Script>>> = Local::new();

/// An action whose rights have been checked, for a batch of jobs.
pub struct SqlAction {
    pub role: Oid,
    statements: Vec<String>,
    scope: Scope,
    settings: Settings,
    timeout: Option<Duration>,
    /// It commits on its own, so the job cannot be removed in the same transaction.
    pub is_top_level: bool,
}

impl SqlAction {
    /// Makes the settings the session's defaults, to which each job, and each `ROLLBACK`, goes back.
    pub fn new(
        statements: &[String],
        name: Option<&str>,
        scope: Scope,
        settings: Settings,
        owner: Oid,
    ) -> Result<Self, Error> {
        let (role, is_cron) = (profile(name, owner)?, matches!(scope, Scope::Cron));
        settings.each().for_each(|(name, value)| session::adopt(name, value));
        let own = role_setting(role, "statement_timeout");
        let limit = session::milliseconds(own.as_deref().unwrap_or(&settings::get(c"statement_timeout")))
            .filter(|&limit| limit > 0);
        let timeout = limit.map(Duration::from_millis).or((!is_cron && own.is_none()).then_some(DEFAULT_TIMEOUT));
        let is_top_level = is_cron
            && matches!(statements, [only] if Some(Parsed::one(only)).is_some_and(|parsed| parsed.is_call() || parsed.needs_own_transactions()));
        Ok(Self { role, statements: statements.to_vec(), scope, settings, timeout, is_top_level })
    }

    /// In a session that has been lent to `role`.
    pub fn run(&self, job: &Occasion) {
        self.timeout.into_iter().for_each(session::cancel_after);
        let (names, columns): (Vec<Named>, Vec<_>) = self.scope.parameters().into_iter().unzip();
        let texts: Vec<_> = columns.into_iter().map(|column| job.text(&self.scope, column)).collect();
        for statement in &self.statements {
            session::report_activity(Some(statement));
            if self.is_top_level {
                Parsed::one(statement).run_at_top_level();
            } else {
                Pinned::statement().get().run(|| self.script(statement, &names).run(&texts));
            }
        }
    }

    fn script(&self, statement: &str, names: &[Named]) -> Rc<Script> {
        let key = (statement.to_owned(), names.to_vec(), self.settings.clone(), self.role);
        SCRIPTS.with(|all| all.get(&key).cloned()).unwrap_or_else(|| {
            let script = Rc::new(Script::prepare(statement, names.to_vec()));
            SCRIPTS.with(|all| {
                if all.len() >= MOST_SCRIPTS {
                    all.clear();
                }
                all.insert(key, script.clone());
            });
            script
        })
    }
}
