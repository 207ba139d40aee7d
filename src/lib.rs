//! asql: always-current GROUP BY results for PostgreSQL.

pgrx::pg_module_magic!(name, version);
