//! `asql.uncache(prefix)`.

use super::{STORE, fences, question};
use crate::pg::answer::monotonic_micros;
use crate::pg::error::check_for_interrupts;
use crate::pg::function::Call;
use crate::pg::value::{Type, Value};

/// Hits wait for no more than this many removals.
const BATCH: usize = 64;

pub fn uncache(call: &Call) -> Value {
    let prefix = call.required(0, "the prefix");
    let prefix = Type::TEXT.image(&prefix);
    if prefix.len() > question::LONGEST_KEY {
        return 0.into();
    }
    let mut name = Vec::new();
    question::put_name(&mut name, if prefix == b"/" { b"" } else { prefix });
    fences::raise(&name);
    if STORE.count() == 0 {
        return 0.into();
    }

    // A key has an entry for each query and setting that it was used with. They come out side by side.
    let (now, mut keys, mut last) = (monotonic_micros(), 0_i64, Vec::new());
    loop {
        let batch: Vec<_> =
            STORE.write(|store| std::iter::from_fn(|| store.remove_first_under(&name)).take(BATCH).collect());
        let is_last = batch.len() < BATCH;
        for (name, expires) in batch {
            if expires > now && name != last {
                (keys, last) = (keys + 1, name);
            }
        }
        if is_last {
            return keys.into();
        }
        check_for_interrupts();
    }
}
