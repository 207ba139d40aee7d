//! A hit gives no more than running the query would: each answer lists what it used, and is served only while
//! all of that is unchanged and still allowed.
//!
//! Listening for `REVOKE` would not do. A standby runs no DDL, and a backend that starts later hears nothing.

use crate::pg::HashSet;
use crate::pg::answer::{self, Ground};
use crate::pg::local::Local;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

const DIGEST_BYTES: usize = 8;
const MOST_REMEMBERED: usize = 256;

/// The lists that this backend has found to hold, each with its settings, since the catalogs last changed.
#[derive(Default)]
struct Checked {
    catalog_changes: u64,
    lists: HashSet<Vec<u8>>,
}

static CHECKED: Local<Checked> = Local::new();

fn digest(grounds: impl Iterator<Item = Ground>) -> Option<[u8; DIGEST_BYTES]> {
    let mut hasher = DefaultHasher::new();
    for ground in grounds {
        ground.version()?.hash(&mut hasher);
    }
    Some(hasher.finish().to_ne_bytes())
}

/// The list to store with an answer. `None` if something in it is already out of reach.
pub fn list(grounds: &BTreeSet<Ground>) -> Option<Vec<u8>> {
    let mut list = digest(grounds.iter().copied())?.to_vec();
    grounds.iter().for_each(|ground| ground.put(&mut list));
    Some(list)
}

/// Whether a stored list holds under the settings `context`. If so, a cached query that is running depends on it too.
pub fn hold(mut list: Vec<u8>, context: &[u8], catalog_changes: u64) -> bool {
    let length = list.len();
    list.extend_from_slice(context);
    let grounds = list[DIGEST_BYTES..length].as_chunks().0.iter().map(Ground::from_bytes);
    let is_known = CHECKED.with(|checked| checked.catalog_changes == catalog_changes && checked.lists.contains(&list));
    if !is_known && digest(grounds.clone()).is_none_or(|digest| digest != list[..DIGEST_BYTES]) {
        return false;
    }
    answer::adopt(grounds);
    if !is_known {
        CHECKED.with(|checked| {
            if checked.catalog_changes != catalog_changes || checked.lists.len() >= MOST_REMEMBERED {
                *checked = Checked { catalog_changes, ..Checked::default() };
            }
            checked.lists.insert(list);
        });
    }
    true
}
