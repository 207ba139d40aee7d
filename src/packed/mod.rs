//! A hash table of byte records, packed into pages that it takes and gives back as it grows and shrinks.
//!
//! It is extendible hashing. The top bits of a hash pick a page through a two-level directory; a page
//! that overflows splits in two, and two that are nearly empty join. Within a page the records lie end
//! to end, grouped by the low bits of their hash.

mod leaf;
#[cfg(test)]
mod tests;

pub use leaf::LARGEST_RECORD;

pub const PAGE_BYTES: usize = 4096;
pub type Page = [u8; PAGE_BYTES];

/// Page numbers in one directory page.
const FAN_OUT: usize = PAGE_BYTES / 4;
const MOST_DEPTH: u8 = 20;

pub trait Pages {
    fn get(&self, page: u32) -> &Page;
    fn get_mut(&mut self, page: u32) -> &mut Page;
    /// A page of zeroes, whose number is not 0.
    fn allocate(&mut self) -> Option<u32>;
    fn release(&mut self, pages: Vec<u32>);
}

#[derive(Debug, PartialEq, Eq)]
pub enum Full {
    NoPages,
    /// More records than a page holds share all the hash bits that the directory can use.
    Crowded,
}

/// All zeroes is an empty table.
#[derive(Default)]
#[repr(C)]
pub struct Table {
    root: u32,
    pages: u32,
    /// How many leaves use each number of hash bits.
    leaves_by_depth: [u32; MOST_DEPTH as usize + 1],
    /// How many hash bits the directory uses.
    depth: u8,
}

fn number_at(page: &Page, at: usize) -> u32 {
    u32::from_ne_bytes(page.as_chunks().0[at])
}

fn set_number(page: &mut Page, at: usize, number: u32) {
    page.as_chunks_mut().0[at] = number.to_ne_bytes();
}

/// The first `depth` bits.
fn prefix(hash: u32, depth: u8) -> usize {
    (u64::from(hash) >> (32 - depth)) as usize
}

impl Table {
    pub fn pages(&self) -> usize {
        self.pages as usize
    }

    fn slot(&self, pages: &impl Pages, slot: usize) -> u32 {
        number_at(pages.get(number_at(pages.get(self.root), slot / FAN_OUT)), slot % FAN_OUT)
    }

    fn set_slot(&self, pages: &mut impl Pages, slot: usize, leaf: u32) {
        let directory = number_at(pages.get(self.root), slot / FAN_OUT);
        set_number(pages.get_mut(directory), slot % FAN_OUT, leaf);
    }

    fn leaf_of(&self, pages: &impl Pages, hash: u32) -> u32 {
        self.slot(pages, prefix(hash, self.depth))
    }

    /// Points every hash that starts with these `depth` bits at the leaf.
    fn point(&self, pages: &mut impl Pages, bits: usize, depth: u8, leaf: u32) {
        let spare = self.depth - depth;
        (bits << spare..(bits + 1) << spare).for_each(|slot| self.set_slot(pages, slot, leaf));
    }

    fn allocate(&mut self, pages: &mut impl Pages, count: usize) -> Result<Vec<u32>, Full> {
        let taken: Vec<u32> = (0..count).map_while(|_| pages.allocate()).collect();
        if taken.len() < count {
            pages.release(taken);
            return Err(Full::NoPages);
        }
        self.pages += count as u32;
        Ok(taken)
    }

    fn release(&mut self, pages: &mut impl Pages, unused: Vec<u32>) {
        self.pages -= unused.len() as u32;
        pages.release(unused);
    }

    fn directory_pages(&self) -> usize {
        (1_usize << self.depth).div_ceil(FAN_OUT)
    }

    pub fn find<'a>(&self, pages: &'a impl Pages, hash: u32, matches: impl FnMut(&[u8]) -> bool) -> Option<&'a [u8]> {
        let page = pages.get((self.root != 0).then(|| self.leaf_of(pages, hash))?);
        leaf::find(page, hash, matches).map(|place| leaf::record(page, place))
    }

    /// `change` gets the record that matches, and writes its new bytes; none removes it. They must not
    /// exceed `LARGEST_RECORD`. Nothing has changed if `change` panics or the table is full.
    pub fn update(
        &mut self,
        pages: &mut impl Pages,
        hash: u32,
        mut matches: impl FnMut(&[u8]) -> bool,
        new: &mut Vec<u8>,
        change: impl FnOnce(Option<&[u8]>, &mut Vec<u8>),
    ) -> Result<(), Full> {
        if self.root == 0 {
            let [root, directory, first] = self.allocate(pages, 3)?[..] else { unreachable!("three were asked for") };
            set_number(pages.get_mut(root), 0, directory);
            set_number(pages.get_mut(directory), 0, first);
            (self.root, self.leaves_by_depth[0]) = (root, 1);
        }
        let mut number = self.leaf_of(pages, hash);
        let mut place = leaf::find(pages.get(number), hash, &mut matches);
        new.clear();
        change(place.map(|place| leaf::record(pages.get(number), place)), new);
        while !leaf::replace(pages.get_mut(number), hash, place, new) {
            self.split(pages, hash, number)?;
            number = self.leaf_of(pages, hash);
            place = leaf::find(pages.get(number), hash, &mut matches);
        }
        while new.is_empty() && self.join(pages, hash) {}
        Ok(())
    }

    fn split(&mut self, pages: &mut impl Pages, hash: u32, number: u32) -> Result<(), Full> {
        let whole = *pages.get(number);
        let depth = leaf::depth(&whole) + 1;
        if depth > self.depth {
            self.deepen(pages)?;
        }
        let halves = [number, self.allocate(pages, 1)?[0]];
        for (side, half) in halves.into_iter().enumerate() {
            leaf::fill(
                pages.get_mut(half),
                depth,
                leaf::records(&whole).filter(|&(hash, _)| prefix(hash, depth) & 1 == side),
            );
        }
        self.point(pages, prefix(hash, depth) | 1, depth, halves[1]);
        self.leaves_by_depth[usize::from(depth) - 1] -= 1;
        self.leaves_by_depth[usize::from(depth)] += 2;
        Ok(())
    }

    fn deepen(&mut self, pages: &mut impl Pages) -> Result<(), Full> {
        if self.depth == MOST_DEPTH {
            return Err(Full::Crowded);
        }
        let (had, needed) = (self.directory_pages(), (2_usize << self.depth).div_ceil(FAN_OUT));
        for (at, directory) in (had..).zip(self.allocate(pages, needed - had)?) {
            set_number(pages.get_mut(self.root), at, directory);
        }
        self.depth += 1;
        (0..1 << self.depth).rev().for_each(|slot| self.set_slot(pages, slot, self.slot(pages, slot / 2)));
        Ok(())
    }

    /// Joins the hash's leaf with its sibling, if both together are well short of a page.
    fn join(&mut self, pages: &mut impl Pages, hash: u32) -> bool {
        let own = self.leaf_of(pages, hash);
        let depth = leaf::depth(pages.get(own));
        if depth == 0 {
            return false;
        }
        let sibling = self.leaf_of(pages, hash ^ 1 << (32 - depth));
        if leaf::depth(pages.get(sibling)) != depth
            || leaf::used(pages.get(own)) + leaf::used(pages.get(sibling)) > PAGE_BYTES * 2 / 3
        {
            return false;
        }
        let both = [*pages.get(own), *pages.get(sibling)];
        leaf::fill(pages.get_mut(own), depth - 1, both.iter().flat_map(leaf::records));
        self.point(pages, prefix(hash, depth - 1), depth - 1, own);
        self.leaves_by_depth[usize::from(depth)] -= 2;
        self.leaves_by_depth[usize::from(depth) - 1] += 1;
        let mut unused = vec![sibling];
        while self.depth > 0 && self.leaves_by_depth[usize::from(self.depth)] == 0 {
            let had = self.directory_pages();
            self.depth -= 1;
            (0..1 << self.depth).for_each(|slot| self.set_slot(pages, slot, self.slot(pages, slot * 2)));
            unused.extend((self.directory_pages()..had).map(|at| number_at(pages.get(self.root), at)));
        }
        self.release(pages, unused);
        true
    }

    /// Visits one page's records whose hash is at least `from`, and says where to go on. The table may
    /// change between calls: a record that stays is still visited exactly once.
    pub fn scan(&self, pages: &impl Pages, from: u32, each: impl FnMut(&[u8])) -> Option<u32> {
        let page = pages.get((self.root != 0).then(|| self.leaf_of(pages, from))?);
        leaf::records(page).filter(|&(hash, _)| hash >= from).map(|(_, record)| record).for_each(each);
        let depth = leaf::depth(page);
        u32::try_from((prefix(from, depth) as u64 + 1) << (32 - depth)).ok()
    }

    pub fn clear(&mut self, pages: &mut impl Pages) {
        if self.root != 0 {
            let mut all: Vec<u32> = (0..1 << self.depth).map(|slot| self.slot(pages, slot)).collect();
            all.dedup();
            all.extend((0..self.directory_pages()).map(|at| number_at(pages.get(self.root), at)).chain([self.root]));
            pages.release(all);
        }
        *self = Self::default();
    }
}
