//! How values of a type are grouped, hashed and ordered.

use super::value::{Type, Value, stable_hash};
use pgrx::pg_sys::{self, FmgrInfo, Oid};
use std::cmp::Ordering;

/// Types whose values are equal exactly when their images are.
const BYTEWISE: [Oid; 15] = [
    pg_sys::BOOLOID,
    pg_sys::CHAROID,
    pg_sys::INT2OID,
    pg_sys::INT4OID,
    pg_sys::INT8OID,
    pg_sys::OIDOID,
    pg_sys::MONEYOID,
    pg_sys::DATEOID,
    pg_sys::TIMEOID,
    pg_sys::TIMESTAMPOID,
    pg_sys::TIMESTAMPTZOID,
    pg_sys::UUIDOID,
    pg_sys::BYTEAOID,
    pg_sys::BITOID,
    pg_sys::VARBITOID,
];

/// Types that are ordered as the integers that they are.
const SIGNED: [Oid; 6] =
    [pg_sys::INT2OID, pg_sys::INT4OID, pg_sys::INT8OID, pg_sys::DATEOID, pg_sys::TIMESTAMPOID, pg_sys::TIMESTAMPTZOID];

/// At four bytes a character, a declared length up to this fits a B-tree entry.
const LONGEST_ORDERED_TEXT: i32 = 512;

/// The equality of `GROUP BY`, under which NULL equals NULL.
#[derive(Clone, Copy)]
pub struct Equality {
    pub ty: Type,
    base: Oid,
    bytewise: bool,
    bounded: bool,
    /// Type cache entries are never freed.
    cache: *mut pg_sys::TypeCacheEntry,
}

impl Equality {
    pub fn of(ty: Type) -> Self {
        let wanted = pg_sys::TYPECACHE_EQ_OPR_FINFO
            | pg_sys::TYPECACHE_HASH_PROC_FINFO
            | pg_sys::TYPECACHE_CMP_PROC_FINFO
            | pg_sys::TYPECACHE_LT_OPR
            | pg_sys::TYPECACHE_GT_OPR
            | pg_sys::TYPECACHE_BTREE_OPFAMILY;
        let mut typmod = ty.typmod;
        // SAFETY: catalog lookups by OID.
        unsafe {
            let mut cache = pg_sys::lookup_type_cache(ty.oid, wanted as i32);
            if (*cache).typtype as u8 == pg_sys::TYPTYPE_DOMAIN {
                cache = pg_sys::lookup_type_cache(pg_sys::getBaseTypeAndTypmod(ty.oid, &mut typmod), wanted as i32);
            }
            let base = (*cache).type_id;
            let is_text = base == pg_sys::TEXTOID || base == pg_sys::VARCHAROID;
            let declared = [pg_sys::VARCHAROID, pg_sys::BPCHAROID].contains(&base);
            let bytewise = BYTEWISE.contains(&base)
                || (*cache).typtype as u8 == pg_sys::TYPTYPE_ENUM
                || is_text && ty.collation != Oid::INVALID && pg_sys::get_collation_isdeterministic(ty.collation);
            let bounded = (1..=LONGEST_ORDERED_TEXT as i16).contains(&ty.length)
                || declared && (0..=LONGEST_ORDERED_TEXT).contains(&(typmod - pg_sys::VARHDRSZ as i32))
                || base == pg_sys::NUMERICOID && typmod >= 0;
            Self { ty, base, bytewise, bounded, cache }
        }
    }

    pub(super) fn entry(&self) -> &pg_sys::TypeCacheEntry {
        // SAFETY: type cache entries are never freed.
        unsafe { &*self.cache }
    }

    /// The type under any domain.
    pub fn base(&self) -> Oid {
        self.base
    }

    pub fn operator(&self) -> Oid {
        self.entry().eq_opr
    }

    pub fn is_bytewise(&self) -> bool {
        self.bytewise
    }

    pub fn is_sortable(&self) -> bool {
        self.entry().lt_opr != Oid::INVALID
    }

    pub fn is_hashable(&self) -> bool {
        self.entry().hash_proc != Oid::INVALID
    }

    /// A backend reads a collation's catalog row the first time that it compares by it.
    pub fn load_collation(&self) {
        if self.ty.collation != Oid::INVALID {
            super::versions::load_collation(self.ty.collation);
        }
    }

    /// Whether its values can be compared without reading a catalog, once their collation is loaded.
    pub fn is_self_contained(&self) -> bool {
        let entry = self.entry();
        entry.typtype as u8 == pg_sys::TYPTYPE_BASE && entry.typsubscript.to_u32() != pg_sys::F_ARRAY_SUBSCRIPT_HANDLER
    }

    /// Whether a B-tree can hold every value.
    pub fn fits_btree(&self) -> bool {
        self.bounded && self.is_sortable()
    }

    #[inline]
    pub fn equal(&self, a: Value, b: Value) -> bool {
        if self.bytewise || a.null || b.null || self.operator() == Oid::INVALID {
            return self.ty.same_image(a, b);
        }
        // SAFETY: the type's own operator gets two values of the type.
        unsafe { call2(&raw mut (*self.cache).eq_opr_finfo, self.ty.collation, a, b).is_true() }
    }

    /// The same for equal values, in every process. Small integers keep their order.
    #[inline]
    pub fn hash(&self, value: Value) -> i64 {
        match (value.null, self.bytewise) {
            (true, _) => i64::MIN,
            (_, true) if self.ty.by_value => self.ty.integer(value),
            (_, true) => stable_hash(self.ty.image(&value)),
            // These have no hash function, but equal values print alike.
            _ if [pg_sys::TSVECTOROID, pg_sys::TSQUERYOID].contains(&self.base) => {
                stable_hash(self.ty.display(value).as_bytes())
            }
            _ if !self.is_hashable() => 0,
            // SAFETY: the type's own hash function gets a value of the type.
            _ => unsafe {
                let function = &raw mut (*self.cache).hash_proc_finfo;
                i64::from(pg_sys::FunctionCall1Coll(function, self.ty.collation, value.datum()).value() as u32)
            },
        }
    }

    /// With NULL as the greatest. The type must be sortable.
    #[inline]
    pub fn compare(&self, a: Value, b: Value) -> Ordering {
        if a.null || b.null {
            return a.null.cmp(&b.null);
        }
        if SIGNED.contains(&self.base) {
            return self.ty.integer(a).cmp(&self.ty.integer(b));
        }
        // SAFETY: the type's own comparison gets two values of the type.
        (unsafe { call2(&raw mut (*self.cache).cmp_proc_finfo, self.ty.collation, a, b) }.bits as i32).cmp(&0)
    }

    #[inline]
    pub fn compare_images(&self, a: &[u8], b: &[u8]) -> Ordering {
        let values = [a, b].map(|image| self.ty.value(image));
        let order = self.compare(values[0], values[1]);
        for value in values.iter().filter(|_| !self.ty.by_value) {
            // SAFETY: the value was allocated above.
            unsafe { pg_sys::pfree(value.datum().cast_mut_ptr()) };
        }
        order
    }
}

unsafe fn call2(function: *mut FmgrInfo, collation: Oid, a: Value, b: Value) -> Value {
    // SAFETY: the caller passes a function that takes these two values.
    Value::of(unsafe { pg_sys::FunctionCall2Coll(function, collation, a.datum(), b.datum()) })
}

/// Distinct values, in the order that they came.
pub struct KeySet {
    pub equality: Equality,
    keys: Vec<Value>,
    by_hash: super::HashMap<i64, smallvec::SmallVec<[usize; 1]>>,
}

impl KeySet {
    pub fn new(equality: Equality) -> Self {
        Self { equality, keys: Vec::new(), by_hash: Default::default() }
    }

    pub fn keys(&self) -> &[Value] {
        &self.keys
    }

    pub fn position(&self, key: Value) -> Option<usize> {
        let alike = Some(&self.by_hash).filter(|all| !all.is_empty())?.get(&self.equality.hash(key))?;
        alike.iter().copied().find(|&at| self.equality.equal(self.keys[at], key))
    }

    /// The key's position. A new key is copied into the current memory context.
    pub fn insert(&mut self, key: Value) -> usize {
        self.position(key).unwrap_or_else(|| {
            self.by_hash.entry(self.equality.hash(key)).or_default().push(self.keys.len());
            self.keys.push(self.equality.ty.copy(key));
            self.keys.len() - 1
        })
    }
}

/// Folds the hashes of several columns into one.
#[inline]
pub fn combine_hashes(hashes: impl IntoIterator<Item = i64>) -> i64 {
    let mix = |all: i64, next: i64| all.wrapping_mul(0x9e37_79b9_7f4a_7c15_u64 as i64).wrapping_add(next);
    hashes.into_iter().fold(0, mix)
}

/// Hashes one side of a join's equality, so that matching values of both sides hash alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct JoinHash {
    function: Oid,
    collation: Oid,
}

impl JoinHash {
    /// For the operator's left and right side.
    pub fn of(operator: Oid, collation: Oid) -> Option<[Self; 2]> {
        let (mut left, mut right) = (Oid::INVALID, Oid::INVALID);
        // SAFETY: only writes the two results.
        let found = unsafe { pg_sys::get_op_hash_functions(operator, &mut left, &mut right) };
        // The array and record functions exist even where the elements cannot be hashed.
        let generic = [pg_sys::F_HASH_ARRAY, pg_sys::F_HASH_RECORD].contains(&left.to_u32());
        (found && !generic).then(|| [left, right].map(|function| Self { function, collation }))
    }

    pub fn hash(&self, value: Value) -> u32 {
        // SAFETY: the operator's hash function gets a non-null value of its input type.
        unsafe { pg_sys::OidFunctionCall1Coll(self.function, self.collation, value.datum()).value() as u32 }
    }
}
