//! `asql.cache(key, seconds, query)`.

use super::question::{LONGEST_KEY, Question};
use super::store::{Answer, Claim};
use super::{STORE, fences, grounds, largest_entry};
use crate::pg::answer::{self, OldSnapshot, monotonic_micros};
use crate::pg::error::{Code, Error};
use crate::pg::function::Call;
use crate::pg::value::{Type, Value};
use crate::pg::{inval, xact};

pub fn cache(call: &Call) -> Value {
    let (key, seconds, query) =
        (call.required(0, "the key"), call.required(1, "the number of seconds"), call.required(2, "the query"));
    let (key, text) = (Type::TEXT.image(&key), Type::TEXT.image(&query));
    let seconds = f64::from_bits(seconds.int() as u64);
    if key.len() > LONGEST_KEY {
        Error::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, format!("a cache key can have at most {LONGEST_KEY} bytes"))
            .with_hint("Put a hash, such as md5(...), in place of its long part.")
            .raise();
    }
    if seconds < 0.0 || seconds.is_nan() {
        Error::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, format!("an answer cannot be kept for {seconds} seconds"))
            .with_hint("Give a positive number, 'infinity' for no expiry, or 0 to run the query.")
            .raise();
    }
    let lifetime = (seconds * 1e6) as i64;
    if lifetime == 0 || text.len() >= largest_entry() || xact::is_parallel() {
        return answer::rows_as_jsonb(query);
    }
    // A statement would hear of a `REVOKE` as it locked its tables. A hit locks none.
    inval::catch_up();
    Request { question: Question::new(key, text), query, lifetime }.answer()
}

struct Request {
    question: Question,
    query: Value,
    /// In microseconds.
    lifetime: i64,
}

enum Found {
    Hit(Value),
    Miss,
    /// And the last answer could not be kept, so there is no point in waiting for another caller's.
    Unshared,
}

/// The right to store an answer.
struct Permit {
    claim: Claim,
    /// How old the answer's data is from the start.
    age: i64,
}

impl Request {
    fn answer(&self) -> Value {
        let is_shared = match self.look() {
            Found::Hit(value) => return value,
            // What a writer sees is not for others, and waiting would hold its rows locked.
            _ if answer::has_changed_rows() || self.question.label().bytes.len() > largest_entry() => {
                return answer::rows_as_jsonb(self.query);
            }
            Found::Miss => true,
            Found::Unshared => false,
        };
        let lock = self.question.lock();
        let is_first = is_shared && lock.try_acquire();
        if !is_first {
            // A transaction that has an ID may have locked a table that the other computation needs.
            if !is_shared || xact::has_written() {
                return self.compute(self.permit(), false);
            }
            lock.acquire();
            inval::catch_up();
        }
        let found = self.look();
        let permit = if let Found::Hit(_) = found { None } else { self.permit() };
        if permit.is_some() && matches!(found, Found::Miss) {
            let value = self.compute(permit, !is_first);
            lock.release();
            return value;
        }
        lock.release();
        if let Found::Hit(value) = found { value } else { self.compute(permit, !is_first) }
    }

    fn look(&self) -> Found {
        let (catalog_changes, now) = (answer::catalog_changes(), monotonic_micros());
        let context = self.question.context();
        let (is_unshared, kept) = STORE.read(|store| {
            let Some(entry) = store.find(self.question.label()) else { return (false, None) };
            let kept = entry.is_fresh(now, self.lifetime).then(|| {
                let ((grounds_length, grounds), (length, pieces)) = (entry.grounds(), entry.value());
                let mut list = Vec::with_capacity(grounds_length + context.len());
                grounds.for_each(|piece| list.extend_from_slice(piece));
                (list, answer::jsonb_from_pieces(length, pieces))
            });
            (entry.is_unshared(), kept)
        });
        match kept.and_then(|(list, value)| grounds::hold(list, context, catalog_changes).then_some(value)) {
            Some(value) => Found::Hit(value),
            None if is_unshared => Found::Unshared,
            None => Found::Miss,
        }
    }

    fn permit(&self) -> Option<Permit> {
        let claim = STORE.write(|store| store.claim(self.question.label()));
        if fences::stands_over(self.question.name()) {
            return None;
        }
        match OldSnapshot::of_transaction() {
            None => Some(Permit { claim, age: 0 }),
            Some(old) if old.age_micros >= self.lifetime || fences::fell_since(&old, self.question.name()) => None,
            Some(old) => Some(Permit { claim, age: old.age_micros }),
        }
    }

    /// `has_waited` says that another caller's computation has already come to nothing.
    fn compute(&self, permit: Option<Permit>, has_waited: bool) -> Value {
        let Some(Permit { claim, age }) = permit else { return answer::rows_as_jsonb(self.query) };
        let (value, used) = answer::watched(|| answer::rows_as_jsonb(self.query));
        let (label, image) = (self.question.label(), Type::JSONB.image(&value));
        let grounds = used.filter(|_| !answer::has_changed_rows()).and_then(|used| grounds::list(&used));
        let grounds = grounds.filter(|list| label.bytes.len() + list.len() + image.len() <= largest_entry());
        let since = monotonic_micros() - age;
        let expires = since.saturating_add(self.lifetime);
        STORE.write(|store| {
            let answer = grounds.as_ref().map(|grounds| Answer { grounds, value: image, since, expires });
            let is_kept = answer.is_some_and(|answer| store.fill(label, claim, answer));
            // Callers would otherwise compute one after another, for ever. One `uncache` is no sign of that.
            if !is_kept && (grounds.is_none() || has_waited) {
                store.mark_unshared(label);
            }
        });
        value
    }
}
