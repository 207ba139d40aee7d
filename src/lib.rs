//! asql: always-current GROUP BY results for PostgreSQL. `docs/architecture.md` is the map.

mod actions;
mod aggregate;
mod api;
mod cache;
mod capture;
mod catalog;
mod cells;
mod crons;
mod crypto;
mod deliver;
mod feed;
mod jobs;
mod live;
mod packed;
mod pg;
mod queues;
mod resident;
mod rules;
mod schedule;
mod secrets;
mod syntax;
mod tables;
mod template;
mod things;
mod worker;

use pg::error::{Code, Error, guard};

pgrx::pg_module_magic!(name, version);
pgrx::extension_sql_file!("../sql/schema.sql", bootstrap);
pgrx::extension_sql_file!("../sql/live.sql");
pgrx::extension_sql_file!("../sql/cache.sql");
pgrx::extension_sql_file!("../sql/tables.sql");
pgrx::extension_sql_file!("../sql/jobs.sql", finalize);

#[unsafe(no_mangle)]
extern "C-unwind" fn _PG_init() {
    guard(|| {
        if !pg::settings::is_preloading() {
            let error = Error::new(
                Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                "asql must be loaded through shared_preload_libraries",
            );
            error.with_hint("Add asql to shared_preload_libraries in postgresql.conf, and restart the server.").raise();
        }
        pg::error::init();
        pg::inval::init();
        pg::shared::init();
        pg::extension::on_update(things::follow_update);
        pg::catalog::register_label_provider();
        catalog::init();
        resident::init();
        things::define_act_setting();
        cache::init();
        jobs::init();
        actions::init();
        secrets::init();
        worker::init();
        api::install();
    });
}

#[cfg(any(test, feature = "pg_test"))]
#[path = "../pg_test/backend.rs"]
mod backend_tests;

/// How `cargo pgrx test` sets up its server.
#[cfg(test)]
pub mod pg_test {
    pub fn setup(_options: Vec<&str>) {}

    pub fn postgresql_conf_options() -> Vec<&'static str> {
        vec!["shared_preload_libraries = 'asql'"]
    }
}
