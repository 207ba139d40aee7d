//! Finding the rows in which two versions of a Thing differ, by sorting them together.

use crate::pg::equality::Equality;
use crate::pg::memory::Memory;
use crate::pg::rows::Sorter;
use crate::pg::value::{Type, Value};
use crate::things::compile::Shape;

pub struct Pairing<'a> {
    shape: &'a Shape,
    types: &'a [Type],
    sorter: Sorter,
    memory: Memory,
}

impl<'a> Pairing<'a> {
    /// Only the first `width` values of a row count.
    pub fn new(shape: &'a Shape, width: usize) -> Self {
        let types = &shape.types[..width];
        Self {
            shape,
            types,
            sorter: Sorter::new(&[&[Type::INT8, Type::BOOL], types].concat(), false),
            memory: Memory::scratch(),
        }
    }

    pub fn add(&mut self, row: &[Value], is_second: bool) {
        let Self { shape, types, sorter, memory } = self;
        memory
            .turn(|| sorter.push(&[&[shape.visible_hash(row).into(), is_second.into()], &row[..types.len()]].concat()));
    }

    /// Gives the rows of each version that the other lacks, a few at a time. Those of one group come together.
    pub fn finish(self, agree: fn(&Equality, Value, Value) -> bool, mut each: impl FnMut([Vec<Vec<Value>>; 2])) {
        let Self { types, mut sorter, mut memory, .. } = self;
        let (equalities, mut row) = (types.iter().map(|&ty| Equality::of(ty)).collect::<Vec<_>>(), Vec::new());
        let mut more = sorter.next(&mut row);
        while more {
            memory.turn(|| {
                let (hash, mut unpaired) = (row[0].int(), [Vec::<Vec<Value>>::new(), Vec::new()]);
                while more && row[0].int() == hash {
                    let (side, values) = (usize::from(row[1].is_true()), &row[2..]);
                    let alike = |other: &Vec<Value>| {
                        equalities
                            .iter()
                            .zip(values.iter().zip(other))
                            .all(|(equality, (&a, &b))| agree(equality, a, b))
                    };
                    match unpaired[1 - side].iter().position(alike) {
                        Some(at) => _ = unpaired[1 - side].swap_remove(at),
                        None => {
                            unpaired[side].push(types.iter().zip(values).map(|(ty, &value)| ty.copy(value)).collect())
                        }
                    }
                    more = sorter.next(&mut row);
                }
                each(unpaired);
            });
        }
    }
}
