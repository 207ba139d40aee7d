//! Sends `SIGKILL` to the soak's own server processes, each kind in turn.

use std::time::Duration;

use super::run::Run;
use super::{ddl, writer};
use crate::harness::{Db, wait_until};

pub const KILLS: &str = "kills";

/// The processes that stay for as long as there is work, as `PROCESSES` names them.
pub const KINDS: [&str; 5] = [writer::NAME, "asql SQL worker", "asql delivery worker", ddl::NAME, "asql launcher"];

pub const PROCESSES: &str =
    "(SELECT pid, coalesce(nullif(application_name, ''), backend_type) AS kind FROM pg_stat_activity) processes";

pub fn kill_until(run: &Run, db: &mut Db, end: Duration) {
    // Long runs leave more time for a backlog and for checkpoints between two crashes.
    let longest_pause = (end / 10).min(Duration::from_secs(20));
    for (kills, kind) in KINDS.iter().cycle().enumerate() {
        let pause = longest_pause.mul_f64(0.2 + 0.8 * fastrand::f64());
        if kills >= KINDS.len() && run.elapsed() + pause > end || !run.goes_on_after(pause) {
            break;
        }
        let mut victims = Vec::new();
        wait_until(&format!("a {kind} runs"), || {
            // The oldest worker is the last to leave by itself.
            victims = db.rows(&format!("SELECT pid FROM {PROCESSES} WHERE kind = '{kind}' ORDER BY pid"));
            !victims.is_empty()
        });
        db.kill_and_recover(victims[0].parse().unwrap());
        run.count(KILLS);
        run.count(&format!("{KILLS}: {kind}"));
    }
}
