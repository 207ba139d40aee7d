//! Things: GROUP BY results that are kept current. `docs/architecture.md` has the invariants.

mod compile;
mod engine;
mod following;
mod manage;
mod reading;

pub use engine::{
    before_reading, before_truncate, build, define_act_setting, forbids_workers, load_set, on_transaction_event,
    on_trigger, prune_history, regulate_heat, staleness, sweep_backlog,
};
pub use following::{as_stored, identifying_columns, is_face, see_out_commits};
pub use manage::{
    adopt_if_upgraded, around_ddl, build_if_due, create, drop_things, find, find_as, follow_update, mend_triggers,
    own_ddl, refresh, refresh_if_due, refuse_write, steer,
};
pub use reading::{
    Reader, can_reside, count_rows, each_row, explain, explain_sql, history_sql, kind_of, show, show_as_of,
    show_history, show_sql, status, verify, verify_sql, visible_columns, visible_view, wait, wait_sql, what_if,
    what_if_sql,
};
