//! The names of a Thing's hidden objects, and the labels that lead from what users see to them.
//!
//! These names and labels are all that a dump keeps of how the objects belong together.

use crate::pg::value::stable_hash;
use crate::pg::{Oid, catalog};
use crate::syntax::{Kind, quote_ident};

pub const STORE_SCHEMA: &str = "asql_store";
const NAME_PREFIX_BYTES: usize = 32;

/// A relation through which users read a Thing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Face {
    /// The relation with its name: a foreign table, or a table when `INTO` names the Thing itself.
    Thing,
    Into,
    /// The foreign table of a set.
    Cells,
}

impl Face {
    /// The relation with the name.
    pub fn of(kind: Kind) -> Self {
        if kind == Kind::Set { Self::Cells } else { Self::Thing }
    }

    pub fn is_in(self, label: &str) -> bool {
        label.split_once(' ').is_some_and(|(word, _)| word == self.word())
    }

    fn word(self) -> &'static str {
        match self {
            Self::Thing => "thing",
            Self::Into => "into",
            Self::Cells => "cells",
        }
    }
}

/// Identified by the name of the view, which renaming the Thing leaves alone.
#[derive(Clone)]
pub struct Parts(pub String);

impl Parts {
    /// The same name gives the same parts in another database, which logical replication needs.
    pub fn unused(schema: &str, name: &str) -> Self {
        let readable: String =
            name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(NAME_PREFIX_BYTES).collect();
        let hash = stable_hash(format!("{schema}.{name}").as_bytes()) as u32;
        let mut candidates = (0..).map(|offset| Self(format!("{readable}_{:08x}", hash.wrapping_add(offset))));
        candidates.find(|parts| parts.view().is_none()).expect("the candidates never end")
    }

    pub fn of_view(view: Oid) -> Self {
        Self(catalog::name(view))
    }

    /// The view behind a relation. Anyone can label their own relations, so the owners must agree.
    pub fn behind(relation: Oid) -> Option<(Face, Oid)> {
        let label = catalog::label(relation)?;
        let (_, id) = label.split_once(' ')?;
        let face = [Face::Thing, Face::Into, Face::Cells].into_iter().find(|face| face.is_in(&label))?;
        let view = Self(id.into()).view()?;
        (catalog::relation_owner(view) == catalog::relation_owner(relation)).then_some((face, view))
    }

    pub fn label(&self, face: Face) -> String {
        format!("{} {}", face.word(), self.0)
    }

    /// Searches every label: the registry is quicker, where it knows the Thing.
    pub fn find_face(&self, face: Face) -> Option<Oid> {
        catalog::labelled(|label| label == self.label(face))
            .into_iter()
            .find(|&relation| Self::behind(relation).is_some())
    }

    /// The name of a part, which is also found by it.
    pub fn name(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.0)
    }

    pub fn sql(&self, suffix: &str) -> String {
        format!("{STORE_SCHEMA}.{}", quote_ident(&self.name(suffix)))
    }

    pub fn find(&self, suffix: &str) -> Option<Oid> {
        catalog::find_relation(STORE_SCHEMA, &self.name(suffix))
    }

    /// The query.
    pub fn view(&self) -> Option<Oid> {
        self.find(Self::VIEW)
    }

    /// The version's sequence belongs to the rows.
    pub fn all(&self) -> impl Iterator<Item = Oid> + '_ {
        [Self::VIEW, Self::READS, Self::WHEN, Self::ROWS, Self::HISTORY]
            .into_iter()
            .filter_map(|suffix| self.find(suffix))
    }

    pub const VIEW: &str = "";
    /// A view over the tables of `READS`.
    pub const READS: &str = "_reads";
    /// A view of the conditions of `WHEN`, over the query.
    pub const WHEN: &str = "_when";
    pub const HISTORY: &str = "_history";
    pub const ROWS: &str = "_rows";
    pub const VERSION: &str = "_version";
    /// The index of the rows.
    pub const INDEX: &str = "_index";
}
