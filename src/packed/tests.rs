use super::{PAGE_BYTES, Page, Pages, Table};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::collections::{BTreeMap, HashMap};

struct Heap {
    pages: HashMap<u32, Box<Page>>,
    next: u32,
    most: usize,
}

impl Pages for Heap {
    fn get(&self, page: u32) -> &Page {
        &self.pages[&page]
    }

    fn get_mut(&mut self, page: u32) -> &mut Page {
        self.pages.get_mut(&page).unwrap()
    }

    fn allocate(&mut self) -> Option<u32> {
        (self.pages.len() < self.most).then(|| {
            self.next += 1;
            self.pages.insert(self.next, Box::new([0; PAGE_BYTES]));
            self.next
        })
    }

    fn release(&mut self, pages: Vec<u32>) {
        pages.iter().for_each(|page| assert!(self.pages.remove(page).is_some()));
    }
}

/// Records that start with their key, and pairs of keys that share a hash.
struct Map(Table, Heap);

fn hash(key: u32) -> u32 {
    (u64::from(key / 2 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

fn record(key: u32, length: usize) -> Vec<u8> {
    key.to_ne_bytes().into_iter().cycle().take(length).collect()
}

impl Map {
    fn new(most: usize) -> Self {
        Self(Table::default(), Heap { pages: HashMap::new(), next: 0, most })
    }

    fn put(&mut self, key: u32, length: usize) -> bool {
        let matches = |bytes: &[u8]| bytes.starts_with(&key.to_ne_bytes());
        self.0
            .update(&mut self.1, hash(key), matches, &mut Vec::new(), |_, new| new.extend(record(key, length)))
            .is_ok()
    }

    fn get(&self, key: u32) -> Option<&[u8]> {
        self.0.find(&self.1, hash(key), |bytes| bytes.starts_with(&key.to_ne_bytes()))
    }

    /// `between` runs after each page.
    fn keys(&mut self, mut between: impl FnMut(&mut Self)) -> Vec<u32> {
        let (mut keys, mut from) = (Vec::new(), Some(0));
        while let Some(hash) = from {
            from = self.0.scan(&self.1, hash, |bytes| keys.push(u32::from_ne_bytes(*bytes.first_chunk().unwrap())));
            between(self);
        }
        keys.sort_unstable();
        keys
    }
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn behaves_like_a_map_even_when_full(
        most in 3..60_usize,
        writes in prop::collection::vec((0..400_u32, prop_oneof![Just(0), 4..40_usize, 4..1200_usize]), 1..1500),
    ) {
        let (mut map, mut model) = (Map::new(most), BTreeMap::new());
        for (key, length) in writes {
            if map.put(key, length) {
                model.insert(key, record(key, length));
                model.retain(|_, bytes| !bytes.is_empty());
            }
            prop_assert_eq!(map.get(key), model.get(&key).map(Vec::as_slice));
            prop_assert_eq!(map.0.pages(), map.1.pages.len());
        }
        prop_assert_eq!(map.keys(|_| {}), model.keys().copied().collect::<Vec<_>>());
        map.0.clear(&mut map.1);
        prop_assert!(map.1.pages.is_empty());
    }
}

#[test]
fn grows_past_one_directory_page_and_shrinks_back() {
    let mut map = Map::new(usize::MAX);
    (0..60_000).for_each(|key| assert!(map.put(key, 100)));
    assert!(map.0.depth > 10);
    assert!(map.0.pages() * PAGE_BYTES < 60_000 * 106 * 22 / 10);
    assert!((0..60_000).all(|key| map.get(key) == Some(&record(key, 100))));
    (0..60_000).for_each(|key| assert!(map.put(key, 0)));
    assert_eq!((map.0.pages(), map.0.depth), (3, 0));
}

#[test]
fn a_scan_meets_each_lasting_record_once_while_pages_split_and_join() {
    let (mut map, mut length) = (Map::new(usize::MAX), 0);
    (0..1000).for_each(|key| assert!(map.put(key, 20)));
    let keys = map.keys(|map| {
        length = 200 - length;
        (1000..2000).for_each(|key| assert!(map.put(key, length)));
    });
    assert_eq!(keys.into_iter().filter(|&key| key < 1000).collect::<Vec<_>>(), (0..1000).collect::<Vec<_>>());
}
