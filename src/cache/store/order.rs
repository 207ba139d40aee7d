//! The entries in order of name, as a treap, so that forgetting a prefix costs no look at the others.

use super::{Id, NONE, Store};

const LESS: usize = 0;
const GREATER: usize = 1;

impl Store {
    /// As good as random, and unrelated to the name.
    fn priority(&self, id: Id) -> u64 {
        let scramble = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        scramble(scramble(scramble(self.header(id).serial)))
    }

    fn child(&self, node: Id, side: usize) -> Id {
        self.header(node).children[side]
    }

    fn with_child(&mut self, node: Id, side: usize, child: Id) -> Id {
        self.header_mut(node).children[side] = child;
        node
    }

    /// On which side of `node` the entry `id`, of this name, belongs.
    fn side(&self, node: Id, id: Id, name: &[u8]) -> usize {
        let order = self.compare(node, self.header(node).name_end as usize, name).then(node.cmp(&id));
        if order.is_lt() { GREATER } else { LESS }
    }

    pub(super) fn enter_in_order(&mut self, id: Id, name: &[u8]) {
        self.head.root = self.tree_with(self.head.root, id, name);
    }

    pub(super) fn leave_order(&mut self, id: Id, name: &[u8]) {
        self.head.root = self.tree_without(self.head.root, id, name);
    }

    fn tree_with(&mut self, root: Id, id: Id, name: &[u8]) -> Id {
        if root == NONE {
            return id;
        }
        let side = self.side(root, id, name);
        let child = self.tree_with(self.child(root, side), id, name);
        if self.priority(child) <= self.priority(root) {
            return self.with_child(root, side, child);
        }
        self.with_child(root, side, self.child(child, 1 - side));
        self.with_child(child, 1 - side, root)
    }

    fn tree_without(&mut self, root: Id, id: Id, name: &[u8]) -> Id {
        if root == id {
            return self.joined(self.child(id, LESS), self.child(id, GREATER));
        }
        let side = self.side(root, id, name);
        let child = self.tree_without(self.child(root, side), id, name);
        self.with_child(root, side, child)
    }

    fn joined(&mut self, less: Id, greater: Id) -> Id {
        if less == NONE || greater == NONE {
            less.max(greater)
        } else if self.priority(less) > self.priority(greater) {
            let child = self.joined(self.child(less, GREATER), greater);
            self.with_child(less, GREATER, child)
        } else {
            let child = self.joined(less, self.child(greater, LESS));
            self.with_child(greater, LESS, child)
        }
    }

    pub(super) fn first_under(&self, prefix: &[u8]) -> Option<Id> {
        let (mut node, mut first) = (self.head.root, None);
        while node != NONE {
            let order = self.compare(node, prefix.len().min(self.header(node).name_end as usize), prefix);
            if order.is_eq() {
                first = Some(node);
            }
            node = self.child(node, if order.is_lt() { GREATER } else { LESS });
        }
        first
    }
}
