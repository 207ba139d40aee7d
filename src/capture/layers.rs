//! Changes stacked by subtransaction, so that a rollback takes back exactly its own.

use std::rc::Rc;

struct Layer<C> {
    depth: i32,
    /// The depth of the subtransaction that applied it. If that rolls back, it is due again.
    settled_at: Option<i32>,
    /// Shared with the readers that took it, for whom it no longer changes.
    changes: Rc<C>,
}

impl<C> Layer<C> {
    fn is_open_at(&self, depth: i32) -> bool {
        self.depth == depth && self.settled_at.is_none() && Rc::strong_count(&self.changes) == 1
    }
}

pub struct Layers<C>(Vec<Layer<C>>);

impl<C> Default for Layers<C> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<C> Layers<C> {
    /// Where the subtransaction at `depth` records a change.
    #[inline]
    pub fn top(&mut self, depth: i32, new: impl FnOnce() -> Rc<C>, absorb: impl FnMut(&mut C, C)) -> &mut C {
        self.compact(absorb);
        if !self.0.last().is_some_and(|top| top.is_open_at(depth)) {
            self.0.push(Layer { depth, settled_at: None, changes: new() });
        }
        self.0.last_mut().and_then(|top| Rc::get_mut(&mut top.changes)).expect("an open layer is not shared")
    }

    /// Merges what released subtransactions left. This waits for a time when failing is allowed, so
    /// `absorb` must leave its first argument safe to use if it fails.
    #[inline]
    pub fn compact(&mut self, mut absorb: impl FnMut(&mut C, C)) {
        while let [.., below, top] = &self.0[..]
            && below.is_open_at(top.depth)
            && top.is_open_at(below.depth)
        {
            let top = self.0.pop().and_then(|top| Rc::into_inner(top.changes));
            let below = self.0.last_mut().and_then(|below| Rc::get_mut(&mut below.changes));
            absorb(below.expect("an open layer is not shared"), top.expect("an open layer is not shared"));
        }
    }

    pub fn due(&self) -> impl Iterator<Item = &Rc<C>> {
        self.0.iter().filter(|layer| layer.settled_at.is_none()).map(|layer| &layer.changes)
    }

    /// Takes what is due, for the subtransaction at `depth` to apply.
    pub fn settle(&mut self, depth: i32) -> Vec<Rc<C>> {
        let due = self.due().cloned().collect();
        self.0.retain_mut(|layer| *layer.settled_at.get_or_insert(depth) > layer.depth);
        due
    }

    pub fn release(&mut self, depth: i32) {
        for layer in &mut self.0 {
            layer.depth = layer.depth.min(depth - 1);
            layer.settled_at = layer.settled_at.map(|at| at.min(depth - 1));
        }
    }

    /// Gives back what was recorded at `depth` or deeper.
    pub fn roll_back(&mut self, depth: i32) -> Vec<Rc<C>> {
        let undone = self.0.split_off(self.0.partition_point(|layer| layer.depth < depth));
        for layer in &mut self.0 {
            layer.settled_at = layer.settled_at.filter(|&at| at < depth);
        }
        undone.into_iter().map(|layer| layer.changes).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Layers;

    fn record(layers: &mut Layers<Vec<u8>>, depth: i32, change: u8) {
        layers.top(depth, Default::default, |below, top| below.extend(top)).push(change);
    }

    fn due(layers: &Layers<Vec<u8>>) -> Vec<u8> {
        layers.due().flat_map(|changes| changes.to_vec()).collect()
    }

    #[test]
    fn a_rollback_takes_back_released_children_too() {
        let mut layers = Layers::default();
        record(&mut layers, 1, 1);
        record(&mut layers, 3, 2);
        layers.release(3);
        record(&mut layers, 2, 3);
        assert_eq!(due(&layers), [1, 2, 3]);
        layers.roll_back(2);
        assert_eq!(due(&layers), [1]);
    }

    #[test]
    fn rolling_back_a_settle_makes_outer_changes_due_again() {
        let mut layers = Layers::default();
        record(&mut layers, 1, 1);
        record(&mut layers, 2, 2);
        assert_eq!(layers.settle(2).len(), 2);
        assert!(due(&layers).is_empty());
        layers.roll_back(2);
        assert_eq!(due(&layers), [1]);
    }

    #[test]
    fn a_loop_of_subtransactions_keeps_few_layers() {
        let mut layers = Layers::default();
        for change in 0..100 {
            record(&mut layers, 2, change);
            layers.release(2);
        }
        assert_eq!(layers.due().count(), 2);
        assert_eq!(due(&layers).len(), 100);
    }
}
