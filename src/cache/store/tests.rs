use super::*;
use proptest::prelude::*;
use std::collections::BTreeMap;

fn empty<const BLOCKS: usize>() -> Box<Store> {
    let block = |_| Block { next: NONE, bucket: NONE, header: Header::default(), bytes: [0; PAYLOAD] };
    Box::new(Headed { head: Head::default(), items: std::array::from_fn::<_, BLOCKS, _>(block) })
}

/// The last byte is not part of the name. Many labels share a hash.
fn label(bytes: &[u8]) -> Label<'_> {
    Label { bytes, name_length: bytes.len() - 1, hash: bytes.iter().map(|&byte| u64::from(byte)).sum() }
}

fn put(store: &mut Store, bytes: &[u8], value: &[u8]) {
    let claim = store.claim(label(bytes));
    assert!(store.fill(label(bytes), claim, Answer { grounds: b"why", value, since: 0, expires: 1 }));
}

fn get(store: &Store, bytes: &[u8]) -> Option<Vec<u8>> {
    let entry = store.find(label(bytes))?;
    assert_eq!(entry.grounds().1.collect::<Vec<_>>().concat(), b"why");
    Some(entry.value().1.collect::<Vec<_>>().concat())
}

fn forget(store: &mut Store, prefix: &[u8]) -> Vec<Vec<u8>> {
    std::iter::from_fn(|| store.remove_first_under(prefix)).map(|(name, _)| name).collect()
}

/// Some end just before, at or after the end of a block.
fn names() -> impl Strategy<Value = Vec<u8>> {
    (prop_oneof![Just(1), Just(PAYLOAD - 2)], prop::collection::vec(0..3_u8, 0..4))
        .prop_map(|(padding, rest)| [vec![b'/'; padding], rest].concat())
}

fn steps() -> impl Strategy<Value = Vec<(Vec<u8>, u8, Option<usize>)>> {
    prop::collection::vec((names(), 0..2_u8, prop::option::weighted(0.85, 0..3 * PAYLOAD)), 0..100)
}

/// Gives whether anything was evicted.
fn follow(store: &mut Store, steps: Vec<(Vec<u8>, u8, Option<usize>)>) -> bool {
    let (mut model, mut has_evicted) = (BTreeMap::<(Vec<u8>, u8), Vec<u8>>::new(), false);
    let bytes = |(name, variant): &(Vec<u8>, u8)| [name, &[*variant][..]].concat();
    for (step, (name, variant, length)) in steps.into_iter().enumerate() {
        if let Some(length) = length {
            let (key, value) = ((name, variant), (step..step + length).map(|n| n as u8).collect::<Vec<_>>());
            put(store, &bytes(&key), &value);
            assert_eq!(get(store, &bytes(&key)).as_ref(), Some(&value));
            model.insert(key, value);
        } else {
            let expected: Vec<_> =
                model.extract_if(.., |key, _| key.0.starts_with(&name)).map(|(key, _)| key.0).collect();
            assert_eq!(forget(store, &name), expected);
        }
        let before = model.len();
        model.retain(|key, value| get(store, &bytes(key)).inspect(|found| assert_eq!(found, value)).is_some());
        has_evicted |= model.len() < before;
    }
    assert_eq!(forget(store, b"/").len(), model.len());
    assert_eq!((store.head.in_use, store.head.root), (0, NONE));
    has_evicted
}

proptest! {
    #[test]
    fn with_room_it_equals_a_map(steps in steps()) {
        prop_assert!(!follow(&mut empty::<500>(), steps));
    }

    #[test]
    fn when_full_it_loses_entries_but_mixes_none_up(steps in steps()) {
        follow(&mut empty::<12>(), steps);
    }
}

#[test]
fn a_claim_lapses_with_its_entry_even_if_another_takes_its_place() {
    let mut store = empty::<4>();
    let old = store.claim(label(b"key."));
    forget(&mut store, b"k");
    let new = store.claim(label(b"key."));
    assert!(!store.fill(label(b"key."), old, Answer::default()));
    assert!(store.fill(label(b"key."), new, Answer::default()));
    assert!(!store.fill(label(b"key."), new, Answer::default()));
}

#[test]
fn names_that_come_in_order_leave_the_tree_shallow() {
    fn depth(store: &Store, node: Id) -> usize {
        if node == NONE { 0 } else { 1 + store.header(node).children.map(|id| depth(store, id)).iter().max().unwrap() }
    }
    let mut store = empty::<500>();
    (0..5000).for_each(|n| put(&mut store, format!("{n:05}.").as_bytes(), b""));
    assert!(depth(&store, store.head.root) < 30);
}
