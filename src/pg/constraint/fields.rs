//! A table's columns as the fields of a JSON row.

use crate::pg::relation::Relation;
use crate::pg::value::{Type, Value};
use crate::pg::{Oid, acl, catalog, ports, role, slot};
use pgrx::pg_sys::{self, NodeTag};

pub struct Field {
    pub number: i16,
    pub name: String,
    pub ty: Type,
    pub is_not_null: bool,
    /// Something other than NULL stands in when it is left out.
    pub has_default: bool,
    pub is_identity: bool,
    /// A generated column, or an identity that is generated always.
    pub is_computed: bool,
    /// No row holds its value.
    pub is_virtual: bool,
    /// By the current role.
    pub is_readable: bool,
}

pub fn fields(table: &Relation) -> Vec<Field> {
    let field = |(number, column): (i16, crate::pg::value::Column)| {
        // SAFETY: an open relation has a descriptor; the lookup takes a plain integer.
        let (attribute, type_default) = unsafe {
            (&ports::attributes(table.data().rd_att)[number as usize - 1], pg_sys::get_typdefault(column.ty.oid))
        };
        Field {
            number,
            name: column.name,
            ty: column.ty,
            is_not_null: attribute.attnotnull,
            has_default: attribute.atthasdef || attribute.attidentity != 0 || !type_default.is_null(),
            is_identity: attribute.attidentity != 0,
            is_computed: attribute.attgenerated != 0 || attribute.attidentity as u8 == b'a',
            is_virtual: attribute.attgenerated as u8 == b'v',
            is_readable: acl::may_select_columns(role::current(), table.oid(), &[number]),
        }
    };
    table.columns().into_iter().map(field).collect()
}

/// For messages.
pub fn type_name(ty: Type) -> String {
    Type { oid: pg_sys::REGTYPEOID, ..Type::OID }.display(ty.oid.into())
}

impl Field {
    /// Its value in a `jsonb` object, as `jsonb_to_record` reads it. Unlike SQL, this need not name the type.
    pub fn value_in(&self, object: Value) -> Value {
        let size = size_of::<pg_sys::FunctionCallInfoBaseData>() + size_of::<pg_sys::NullableDatum>();
        // SAFETY: the call has room for its one argument, and expects a row of one column, which is what it reads.
        unsafe {
            let mut function = pg_sys::FmgrInfo::default();
            pg_sys::fmgr_info(Oid::from_u32(pg_sys::F_JSONB_TO_RECORD), &mut function);
            let expected = ports::make_node::<pg_sys::ReturnSetInfo>(NodeTag::T_ReturnSetInfo);
            (*expected).expectedDesc = slot::descriptor([(self.name.as_str(), self.ty)].into_iter());
            let call = pg_sys::palloc0(size).cast::<pg_sys::FunctionCallInfoBaseData>();
            ((*call).flinfo, (*call).resultinfo, (*call).nargs) = (&raw mut function, expected.cast(), 1);
            (*call).args.as_mut_slice(1)[0].value = object.datum();
            let run = function.fn_addr.expect("a built-in function has an address");
            let row: pg_sys::HeapTupleHeader = ports::call(|| run(call)).cast_mut_ptr();
            let t_len = pgrx::varsize_any(row.cast()) as u32;
            let mut tuple = pg_sys::HeapTupleData { t_len, t_data: row, ..Default::default() };
            let (mut datum, mut null) = (pg_sys::Datum::null(), true);
            pg_sys::heap_deform_tuple(&mut tuple, (*expected).expectedDesc, &mut datum, &mut null);
            Value::new(datum, null)
        }
    }

    /// Its type's reading of a text, which no length or precision shortens.
    pub fn value_of(&self, text: &str) -> Value {
        Type::input(self.ty.oid, text)
    }

    pub fn sql(&self) -> String {
        catalog::shortest_identifier(&self.name)
    }
}
