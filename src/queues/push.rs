//! `asql.push`.

use crate::jobs::{NewJob, Pusher};
use crate::pg::error::{Code, Error};
use crate::pg::function::Call;
use crate::pg::value::{Type, Value, stable_hash};
use crate::pg::{acl, builtin, xact};

const LONGEST_JOB: usize = 1 << 20;

pub fn push(call: &Call) -> Value {
    let channel = super::open(call.required(0, "the queue").oid(), "asql.push()", "INSERT", acl::may_insert);
    let [key, lane] = [3, 4].map(|at| call.arg(at).present().map(Value::text));
    let payload = call.required(1, "a job's payload");
    // The worker reads it as text, which can be far longer, and must not be the one to find that it cannot.
    if Type::JSONB.display(payload).len() + key.as_ref().map_or(0, String::len) > LONGEST_JOB {
        let error = Error::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, "a job's payload and key are longer than 1 MB");
        error.with_hint("Keep the data in a table, and push its id.").raise();
    }
    let now = xact::wall_clock();
    let job = NewJob {
        source: channel.source,
        act: "",
        // Even a paused queue's, since it may be resumed before this commits.
        work: channel.action.as_ref().map(crate::jobs::board::Work::of),
        run_at: call.arg(2).present().map(|delay| builtin::timestamp_after(now, delay)).filter(|&time| time > now),
        lane: lane.map(|lane| stable_hash(lane.as_bytes())),
        key: key.as_deref().map(|key| (Some(key), stable_hash(key.as_bytes()))),
        payload,
    };
    Pusher::open().push_once(job).into()
}
