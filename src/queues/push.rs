//! `asql.push`.

use crate::jobs::{NewJob, Pusher};
use crate::pg::function::Call;
use crate::pg::value::{Value, stable_hash};
use crate::pg::{acl, builtin, xact};

pub fn push(call: &Call) -> Value {
    let channel = super::open(call.required(0, "the queue").oid(), "asql.push()", "INSERT", acl::may_insert);
    let now = xact::wall_clock();
    let [key, lane] = [3, 4].map(|at| call.arg(at).present().map(Value::text));
    let job = NewJob {
        source: channel.source,
        act: "",
        // Even a paused queue's, since it may be resumed before this commits.
        work: channel.action.as_ref().map(crate::jobs::board::Work::of),
        run_at: call.arg(2).present().map(|delay| builtin::timestamp_after(now, delay)).filter(|&time| time > now),
        lane: lane.map(|lane| stable_hash(lane.as_bytes())),
        key: key.as_deref().map(|key| (key, stable_hash(key.as_bytes()))),
        payload: call.required(1, "a job's payload"),
    };
    Pusher::open().push_once(job).into()
}
