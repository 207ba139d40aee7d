//! What the server calls on its own.

use super::{dropped, rearm, statements};
use crate::catalog::{news, registry};
use crate::pg::hooks::{self, Hooks, Tag, Translation};
use crate::pg::snapshot::Snapshot;
use crate::pg::trigger::Firing;
use crate::pg::utility::Utility;
use crate::pg::{Oid, acl, catalog, log, process, redirect, xact};
use crate::{feed, jobs, live, resident, tables, things};
use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};

static SYNTAX: GucSetting<bool> = GucSetting::<bool>::new(true);

struct Asql;

impl Hooks for Asql {
    fn report(statement: &str) -> Translation {
        statements::report(statement)
    }

    fn command(statement: &str) -> Tag {
        statements::command(statement)
    }

    fn is_active() -> bool {
        registry().table.is_some()
    }

    fn utility(statement: &mut Utility, run: &dyn Fn(&Utility)) {
        let was_installed = Self::is_active();
        let (retypes, creates_asql) = (statement.retypes_column(), statement.creates_asql());
        rearm::after(|| {
            tables::keeping_rules(retypes, || live::following(retypes, || things::around_ddl(statement, run)))
        });
        if !was_installed && Self::is_active() {
            if xact::is_restoring() { jobs::say_if_held() } else { jobs::resume() }
        } else if creates_asql && xact::is_restoring() && Self::is_active() && acl::owns_database() {
            // Anyone may say IF NOT EXISTS.
            jobs::hold_for_restore();
        }
    }

    fn before_reading(relations: &mut dyn Iterator<Item = Oid>, snapshot: Snapshot) -> bool {
        things::before_reading(relations, snapshot)
    }

    fn capture_function() -> Option<Oid> {
        registry().capture_function
    }

    fn capture(firing: &Firing) {
        things::on_trigger(firing);
    }

    fn committed_prepared() {
        if Self::is_active() {
            news::tell_everyone();
            live::look_for_changes();
            jobs::look_for_work();
        }
    }

    fn restores_rows(table: Oid) {
        if Self::is_active()
            && catalog::relation_schema(table) == "asql"
            && ["job", "cron"].contains(&&*catalog::name(table))
        {
            jobs::hold_for_restore();
        }
    }

    fn forbids_workers() -> bool {
        things::forbids_workers()
    }
}

pub fn install() {
    let (about, more) = (
        c"Whether ASQL statements can be typed as they are.",
        c"When off, they work through asql.run(). When off at server start, the parser is not redirected at all.",
    );
    GucRegistry::define_bool_guc(c"asql.syntax", about, more, &SYNTAX, GucContext::Suset, GucFlags::default());
    if SYNTAX.get() {
        redirect::install(|| SYNTAX.get());
    }
    hooks::install::<Asql>();
    xact::on_event(|event| {
        // A FATAL error does not unwind, so it may have left the change buffer borrowed.
        if !process::is_exiting() {
            things::on_transaction_event(event);
            feed::on_transaction_event(event);
            news::on_transaction_event(event);
            dropped::on_transaction_event(event);
            jobs::board::on_transaction_event(event);
        }
        resident::on_transaction_event(event);
    });
    process::on_drop(dropped::note);
    log::hide_secrets();
}
