//! Queues. Each is a foreign table, which gives it a schema, an owner, grants and a place in dumps.

mod claim;
mod listing;
mod manage;
mod push;
mod steer;

pub use claim::{claim, done, extend, fail};
pub use listing::{Listing, show_sql, status};
pub use manage::{create, find, owned, set_paused};
pub use push::push;
pub use steer::{cancel_job, retry_dead, retry_job};

use crate::jobs::{Channel, Origin};
use crate::pg::error::{Code, Error};
use crate::pg::lock::{self, Mode};
use crate::pg::watched::Watched;
use crate::pg::{Oid, acl, catalog, xact};
use std::rc::Rc;

static CHANNELS: Watched<Rc<Channel>> = Watched::new();

/// For a function that writes to the queue. The lock keeps it from being dropped meanwhile.
fn open(queue: Oid, function: &str, privilege: &str, has: fn(Oid) -> bool) -> Rc<Channel> {
    xact::refuse_if_read_only(function);
    lock::lock(queue, Mode::AccessShare);
    let find =
        || Channel::find(queue, "").filter(|channel| matches!(channel.origin, Origin::Queue { .. })).map(Rc::new);
    let Some(channel) = CHANNELS.get(queue, &[], find) else {
        let name = catalog::relation_name(queue).unwrap_or_else(|| queue.to_u32().to_string());
        Error::new(Code::ERRCODE_WRONG_OBJECT_TYPE, format!("\"{name}\" is not a queue"))
            .with_hint("SHOW QUEUES lists them.")
            .raise()
    };
    if !has(queue) {
        acl::denied(format!("permission denied for queue {}", channel.name))
            .with_hint(format!("{function} takes {privilege} on the queue."))
            .raise();
    }
    channel
}
