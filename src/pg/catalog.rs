//! Names, labels and dependencies, and tables that are read and written like catalogs.

use super::cursor::RowId;
use super::error::{Code, Error};
use super::lock::{self, Mode};
use super::memory::aborting;
use super::ports::{self, attributes};
use super::relation::Relation;
use super::snapshot::Writer;
use super::text::{from_server, from_server_or_null, to_server};
use super::value::Value;
use crate::syntax::quote_ident;
use pgrx::pg_sys::{self, Datum, DependencyType, ObjectAddress, Oid, SysCacheIdentifier as Cache};
use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

const LABEL_PROVIDER: &CStr = c"asql";

fn valid(oid: Oid) -> Option<Oid> {
    (oid != Oid::INVALID).then_some(oid)
}

/// A row in one of the system caches.
pub(super) struct CatalogRow(Cache::Type, pg_sys::HeapTuple);

impl CatalogRow {
    pub fn find(cache: Cache::Type, oid: Oid) -> Option<Self> {
        // SAFETY: each caller names a cache whose one key is an OID.
        let tuple = unsafe { pg_sys::SearchSysCache1(cache as i32, oid.into()) };
        (!tuple.is_null()).then(|| Self(cache, tuple))
    }

    pub unsafe fn form<T>(&self) -> &T {
        // SAFETY: the caller names the catalog's own type.
        unsafe { &*pg_sys::heap_tuple_get_struct(self.1) }
    }

    pub fn get(&self, column: u32) -> Value {
        let mut null = false;
        // SAFETY: the row is from this cache.
        Value::new(unsafe { pg_sys::SysCacheGetAttr(self.0 as i32, self.1, column as i16, &mut null) }, null)
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: a tuple's data runs from the end of its header to its length.
        unsafe {
            &std::slice::from_raw_parts((*self.1).t_data.cast(), (*self.1).t_len as usize)
                [(*(*self.1).t_data).t_hoff as usize..]
        }
    }
}

impl Drop for CatalogRow {
    fn drop(&mut self) {
        if !aborting() {
            // SAFETY: found when this was made.
            unsafe { pg_sys::ReleaseSysCache(self.1) }
        }
    }
}

pub struct ScannedRow<'a> {
    pub values: &'a [Value],
    pub id: RowId,
    pub writer: Writer,
}

/// Visits the latest rows of a table, or those with these OIDs in the first columns of an index. It
/// keeps no lock and leaves the transaction's snapshot alone.
pub fn scan(table: Oid, index: Option<(Oid, &[Oid])>, mut each: impl FnMut(ScannedRow)) {
    let relation = Relation::open(table, Mode::AccessShare);
    let (index, oids) = index.unwrap_or((Oid::INVALID, &[]));
    // SAFETY: each key compares an OID column of the index; the arrays have one item per attribute.
    unsafe {
        let columns = if oids.is_empty() {
            vec![]
        } else {
            relation.indexes().into_iter().find(|found| found.oid == index).expect("a catalog has its index").columns
        };
        let key = |(&column, &oid): (&i16, &Oid)| {
            let mut key = pg_sys::ScanKeyData::default();
            pg_sys::ScanKeyInit(
                &mut key,
                column,
                pg_sys::BTEqualStrategyNumber as u16,
                pg_sys::F_OIDEQ.into(),
                oid.into(),
            );
            key
        };
        let mut keys: Vec<_> = columns.iter().zip(oids).map(key).collect();
        let scan = pg_sys::systable_beginscan(
            relation.0,
            index,
            !oids.is_empty(),
            null_mut(),
            keys.len() as i32,
            keys.as_mut_ptr(),
        );
        let desc = relation.data().rd_att;
        let (mut datums, mut nulls) = (vec![Datum::null(); attributes(desc).len()], vec![true; attributes(desc).len()]);
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            pg_sys::heap_deform_tuple(tuple, desc, datums.as_mut_ptr(), nulls.as_mut_ptr());
            let values: Vec<_> = datums.iter().zip(&nulls).map(|(&datum, &null)| Value::new(datum, null)).collect();
            let mut writer = Writer { transaction: pg_sys::htup::HeapTupleHeaderGetXmin(tuple.t_data), command: 0 };
            if writer.is_this_transaction() {
                writer.command = pg_sys::HeapTupleHeaderGetCmin(tuple.t_data);
            }
            each(ScannedRow { values: &values, id: RowId::from_pointer(tuple.t_self), writer });
        }
        pg_sys::systable_endscan(scan);
    }
    drop(relation);
    lock::unlock(table, Mode::AccessShare);
}

/// Takes no lock and checks no privilege.
pub fn find_relation(schema: &str, name: &str) -> Option<Oid> {
    // SAFETY: the names are terminated.
    unsafe {
        valid(pg_sys::get_relname_relid(to_server(name), valid(pg_sys::get_namespace_oid(to_server(schema), true))?))
    }
}

/// A table or an index of the extension, which must be installed.
pub fn own_relation(name: &str) -> Oid {
    find_relation("asql", name).expect("the extension is installed")
}

unsafe fn identifier(name: &str) -> *mut c_char {
    let name = to_server(name);
    // SAFETY: the copy is terminated, and ours to shorten.
    unsafe { pg_sys::truncate_identifier(name, CStr::from_ptr(name).count_bytes() as i32, false) };
    name
}

fn range_var(schema: Option<&str>, name: &str) -> *mut pg_sys::RangeVar {
    // SAFETY: only stores the names.
    unsafe { pg_sys::makeRangeVar(schema.map_or(null_mut(), |schema| identifier(schema)), identifier(name), -1) }
}

pub(super) unsafe fn resolve_range_var(name: *mut pg_sys::RangeVar, mode: Mode) -> Option<Oid> {
    // SAFETY: the caller passes a name.
    valid(unsafe {
        pg_sys::RangeVarGetRelidExtended(name, mode as i32, pg_sys::RVROption::RVR_MISSING_OK, None, null_mut())
    })
}

/// Finds a relation as a statement that names it would.
pub fn resolve(schema: Option<&str>, name: &str, mode: Mode) -> Option<Oid> {
    // SAFETY: the name is new.
    unsafe { resolve_range_var(range_var(schema, name), mode) }
}

/// Where a relation of this name would be made.
#[derive(Clone, PartialEq, Eq)]
pub struct Place {
    pub schema: String,
    pub name: String,
    pub temporary: bool,
    pub taken_by: Option<Oid>,
}

impl Place {
    /// Fails unless the current role may create there.
    pub fn of(schema: Option<&str>, name: &str) -> Self {
        let (name, mut taken_by) = (range_var(schema, name), Oid::INVALID);
        // SAFETY: the name is new, and the schema found has a name.
        unsafe {
            let schema = pg_sys::RangeVarGetAndCheckCreationNamespace(name, Mode::None as i32, &mut taken_by);
            Self {
                schema: schema_name(schema),
                name: from_server((*name).relname),
                temporary: is_temporary_schema(schema),
                taken_by: valid(taken_by),
            }
        }
    }

    pub fn sql(&self) -> String {
        format!("{}.{}", quote_ident(&self.schema), quote_ident(&self.name))
    }

    #[track_caller]
    pub fn already_exists(&self) -> Error {
        Error::new(Code::ERRCODE_DUPLICATE_TABLE, format!("relation \"{}\" already exists", self.name))
    }
}

pub fn is_temporary_schema(schema: Oid) -> bool {
    // SAFETY: takes a plain integer.
    unsafe { pg_sys::isAnyTempNamespace(schema) }
}

pub fn schema_name(schema: Oid) -> String {
    // SAFETY: a name is terminated or null.
    unsafe { from_server_or_null(pg_sys::get_namespace_name(schema)) }.unwrap_or_default()
}

pub fn relation_schema(relation: Oid) -> String {
    // SAFETY: takes a plain integer.
    schema_name(unsafe { pg_sys::get_rel_namespace(relation) })
}

/// `None` once it has been dropped.
pub fn relation_name(relation: Oid) -> Option<String> {
    // SAFETY: a name is terminated or null.
    unsafe { from_server_or_null(pg_sys::get_rel_name(relation)) }
}

/// For messages.
pub fn name(relation: Oid) -> String {
    relation_name(relation).unwrap_or_default()
}

/// For SQL.
pub fn qualified(relation: Oid) -> String {
    format!("{}.{}", quote_ident(&relation_schema(relation)), quote_ident(&name(relation)))
}

/// Quoted, and qualified, only where it must be.
pub fn shortest_name(relation: Oid) -> String {
    let regclass = super::value::Type { oid: pg_sys::REGCLASSOID, ..super::value::Type::OID };
    regclass.display(relation.into())
}

/// Quoted only where it must be.
pub fn shortest_identifier(name: &str) -> String {
    // SAFETY: takes and returns a terminated string.
    unsafe { from_server(pg_sys::quote_identifier(to_server(name))) }
}

pub fn relation_owner(relation: Oid) -> Option<Oid> {
    // SAFETY: the row is from pg_class.
    CatalogRow::find(Cache::RELOID, relation).map(|row| unsafe { row.form::<pg_sys::FormData_pg_class>() }.relowner)
}

pub fn column_name(relation: Oid, column: i16) -> String {
    // SAFETY: the name is terminated.
    unsafe { from_server(pg_sys::get_attname(relation, column, false)) }
}

pub fn column_number(relation: Oid, name: &str) -> Option<i16> {
    // SAFETY: the name is terminated.
    Some(unsafe { pg_sys::get_attnum(relation, identifier(name)) }).filter(|&number| number > 0)
}

/// A constant that also makes a prepared statement depend on the relation.
pub fn regclass(relation: Oid) -> String {
    format!("'{}'::pg_catalog.regclass", relation.to_u32())
}

pub fn find_role(name: &str) -> Option<Oid> {
    // SAFETY: the name is terminated.
    Some(unsafe { pg_sys::get_role_oid(to_server(name), true) }).filter(|&role| role != Oid::INVALID)
}

pub fn role_name(role: Oid) -> String {
    // SAFETY: the name is terminated.
    unsafe { from_server(pg_sys::GetUserNameFromId(role, false)) }
}

pub(super) fn collation_name(collation: Oid) -> (String, String) {
    let row = CatalogRow::find(Cache::COLLOID, collation).expect("a collation in use exists");
    // SAFETY: the row is from pg_collation.
    unsafe {
        let form = row.form::<pg_sys::FormData_pg_collation>();
        (schema_name(form.collnamespace), from_server(form.collname.data.as_ptr()))
    }
}

/// The parts of a user's type that DDL can change.
pub struct TypeShape {
    pub fields: Vec<String>,
    pub labels: Vec<String>,
    /// The relations that define the row types in it.
    pub relations: Vec<Oid>,
}

impl TypeShape {
    pub fn of(ty: Oid) -> Self {
        let mut shape = Self { fields: Vec::new(), labels: Vec::new(), relations: Vec::new() };
        let mut waiting = vec![ty];
        while let Some(ty) = waiting.pop().map(|ty| {
            // SAFETY: takes a plain integer.
            unsafe { pg_sys::getBaseType(ty) }
        }) {
            if super::routine::is_builtin(ty) {
                continue;
            }
            // SAFETY: catalog lookups by OID; an enum's label is a terminated name.
            unsafe {
                waiting.extend(valid(pg_sys::get_element_type(ty)));
                if let Some(relation) = valid(pg_sys::get_typ_typrelid(ty)) {
                    shape.relations.push(relation);
                    for (_, column) in Relation::open(relation, Mode::AccessShare).columns() {
                        waiting.push(column.ty.oid);
                        shape.fields.push(column.name);
                    }
                }
                let labels = Some((pg_sys::EnumTypIdLabelIndexId.into(), &[ty][..]));
                scan(pg_sys::EnumRelationId, labels, |row| {
                    shape.labels.push(format!(
                        "{}{}",
                        row.values[0].oid().to_u32(),
                        from_server(row.values[3].datum().cast_mut_ptr())
                    ))
                });
            }
        }
        shape
    }
}

pub fn tables_with_trigger_of(function: Oid) -> Vec<Oid> {
    tables_with_trigger(|called| called == function)
}

pub(super) fn tables_with_trigger(is_wanted: impl Fn(Oid) -> bool) -> Vec<Oid> {
    let (table, called) = (pg_sys::Anum_pg_trigger_tgrelid as usize - 1, pg_sys::Anum_pg_trigger_tgfoid as usize - 1);
    let mut tables = super::HashSet::default();
    scan(pg_sys::TriggerRelationId, None, |row| {
        tables.extend(is_wanted(row.values[called].oid()).then(|| row.values[table].oid()))
    });
    tables.into_iter().collect()
}

pub fn view_definition(view: Oid) -> String {
    // SAFETY: `pg_get_viewdef` takes the OID of a view, and whether to print it prettily.
    Value::of(unsafe {
        pg_sys::OidFunctionCall2Coll(pg_sys::F_PG_GET_VIEWDEF_OID_BOOL.into(), Oid::INVALID, view.into(), false.into())
    })
    .text()
}

#[derive(Clone, Copy)]
pub enum Object {
    Relation(Oid),
    Trigger(Oid),
}

impl Object {
    fn address(self) -> ObjectAddress {
        let (class, object) = match self {
            Self::Relation(oid) => (pg_sys::RelationRelationId, oid),
            Self::Trigger(oid) => (pg_sys::TriggerRelationId, oid),
        };
        ObjectAddress { classId: class, objectId: object, objectSubId: 0 }
    }

    fn depends(self, on: Oid, kind: DependencyType::Type) -> bool {
        let (this, mut present) = (self.address(), false);
        scan(ports::DEPEND_RELATION, Some((ports::DEPEND_DEPENDER_INDEX, &[this.classId, this.objectId])), |row| {
            present |= row.values[4].oid() == on && row.values[6].bits as u8 == kind as u8;
        });
        present
    }

    fn depend(self, on: Oid, kind: DependencyType::Type) {
        let (this, other) = (self.address(), Self::Relation(on).address());
        if !self.depends(on, kind) {
            // SAFETY: both objects exist.
            unsafe { pg_sys::recordDependencyOn(&this, &other, kind) };
            super::xact::next_command();
        }
    }

    /// It can be dropped only with `whole`, and what it depends on can be dropped only with `whole`.
    pub fn make_part_of(self, whole: Oid) {
        self.depend(whole, DependencyType::DEPENDENCY_INTERNAL);
    }

    pub fn is_part_of(self, whole: Oid) -> bool {
        self.depends(whole, DependencyType::DEPENDENCY_INTERNAL)
    }

    /// It is dropped with `other`, or on its own.
    pub fn make_go_with(self, other: Oid) {
        self.depend(other, DependencyType::DEPENDENCY_AUTO);
    }

    /// Undoes `make_part_of`.
    pub fn set_free(self) {
        let (address, kind) = (self.address(), DependencyType::DEPENDENCY_INTERNAL as c_char);
        // SAFETY: takes plain integers.
        unsafe {
            pg_sys::deleteDependencyRecordsForClass(address.classId, address.objectId, pg_sys::RelationRelationId, kind)
        };
        super::xact::next_command();
    }

    /// Drops it without a privilege check, even when it is part of another relation.
    pub fn remove(self) {
        self.set_free();
        let address = self.address();
        // SAFETY: the object exists.
        unsafe {
            pg_sys::performDeletion(&address, pg_sys::DropBehavior::DROP_RESTRICT, 0);
        }
        super::xact::next_command();
    }
}

/// Checks no privilege.
pub fn drop_relations(relations: &[Oid], cascade: bool) {
    let behaviour = if cascade { pg_sys::DropBehavior::DROP_CASCADE } else { pg_sys::DropBehavior::DROP_RESTRICT };
    // SAFETY: the relations exist, and are locked.
    unsafe {
        let objects = pg_sys::new_object_addresses();
        relations
            .iter()
            .for_each(|&relation| pg_sys::add_exact_object_address(&Object::Relation(relation).address(), objects));
        pg_sys::performMultipleDeletions(objects, behaviour, 0);
    }
}

/// Checks no privilege.
pub fn change_owner(relation: Oid, owner: Oid) {
    if relation_owner(relation) != Some(owner) {
        // SAFETY: takes plain integers.
        unsafe { pg_sys::ATExecChangeOwner(relation, owner, true, Mode::AccessExclusive as i32) };
        super::xact::next_command();
    }
}

/// Lets dumps restore the labels below.
pub fn register_label_provider() {
    unsafe extern "C-unwind" fn accept(object: *const ObjectAddress, _: *const c_char) {
        // SAFETY: the callback gets the object that is being labelled.
        let object = unsafe { &*object };
        if object.classId == pg_sys::RelationRelationId {
            super::error::guard(|| super::inval::invalidate(object.objectId));
        }
    }
    // SAFETY: the name and the callback last as long as the process.
    unsafe { pg_sys::register_label_provider(LABEL_PROVIDER.as_ptr(), Some(accept)) }
}

pub fn label(relation: Oid) -> Option<String> {
    // SAFETY: a label is terminated or null.
    unsafe {
        from_server_or_null(pg_sys::GetSecurityLabel(&Object::Relation(relation).address(), LABEL_PROVIDER.as_ptr()))
    }
}

pub fn set_label(relation: Oid, label: &str) {
    // SAFETY: the strings are terminated.
    unsafe {
        pg_sys::SetSecurityLabel(&Object::Relation(relation).address(), LABEL_PROVIDER.as_ptr(), to_server(label))
    };
    super::inval::invalidate(relation);
    super::xact::next_command();
}

/// The relations whose label passes the test.
pub fn labelled(test: impl Fn(&str) -> bool) -> Vec<Oid> {
    let mut found = Vec::new();
    scan(pg_sys::SecLabelRelationId, None, |row| {
        if let [object, class, _, provider, text] = row.values[..]
            && class.oid() == pg_sys::RelationRelationId
            && provider.text().as_bytes() == LABEL_PROVIDER.to_bytes()
            && test(&text.text())
        {
            found.push(object.oid());
        }
    });
    found
}

/// A sequence's last value, or 0. Unlike `nextval`, this and `set_sequence` leave `lastval()` alone.
pub fn sequence_value(sequence: Oid) -> i64 {
    // SAFETY: the function takes a sequence, and gives a bigint or NULL.
    unsafe { pgrx::direct_function_call::<i64>(pg_sys::pg_sequence_last_value, &[Some(sequence.into())]) }.unwrap_or(0)
}

pub fn set_sequence(sequence: Oid, value: i64) {
    // SAFETY: `setval` takes a sequence and a bigint. A transaction may turn read-only after it has
    // written, and must still commit; after an error, its end resets the flag.
    unsafe {
        let read_only = std::ptr::replace(&raw mut pg_sys::XactReadOnly, false);
        pg_sys::OidFunctionCall2Coll(
            pg_sys::F_SETVAL_REGCLASS_INT8.into(),
            Oid::INVALID,
            sequence.into(),
            value.into(),
        );
        pg_sys::XactReadOnly = read_only;
    }
}
