-- name: primary_key
SELECT i.indkey[0]::bigint, format('OPERATOR(%s)', o.amopopr::regoper)
FROM pg_index i JOIN pg_opclass c ON c.oid = i.indclass[0]
     JOIN pg_amop o ON (o.amopfamily, o.amoplefttype, o.amoprighttype, o.amopstrategy) = (c.opcfamily, c.opcintype, c.opcintype, 3)
WHERE i.indrelid = $1 AND i.indisprimary AND i.indnkeyatts = 1

-- name: constraints
-- The kind, the name, the columns to blame, the columns that the test reads, the test, and what a foreign key refers to.
-- A test is true when the row in asql_new surely breaks the constraint. asql_old is the table's other rows.
SELECT 'check', conname::text, coalesce(conkey, '{}'), coalesce(conkey, '{}'),
       format('SELECT (%s) IS FALSE FROM asql_new', pg_get_expr(conbin, conrelid)), NULL::oid, NULL::smallint[]
FROM pg_constraint WHERE conrelid = $1 AND contype = 'c'
UNION ALL
SELECT CASE WHEN i.indisunique THEN 'unique' WHEN i.indisexclusion THEN 'exclusion' ELSE 'index' END,
       (SELECT relname::text FROM pg_class WHERE oid = i.indexrelid), k.columns,
       k.columns || ARRAY(SELECT m[1]::smallint FROM regexp_matches(i.indpred::text, ':varattno (\d+)', 'g') m),
       (SELECT format('SELECT EXISTS (SELECT FROM asql_old WHERE %s AND %s AND (SELECT %2$s FROM asql_new))',
                      string_agg(format('((%s) %s) OPERATOR(%s) (SELECT %1$s FROM asql_new)',
                                        pg_get_indexdef(i.indexrelid, n + 1, false),
                                        'COLLATE ' || nullif(i.indcollation[n], 0)::regcollation, o.amopopr::regoper), ' AND '),
                      coalesce(pg_get_expr(i.indpred, i.indrelid), 'true'))
        -- The limit keeps the planner from pairing all classes with all operators first.
        FROM generate_series(0, i.indnkeyatts - 1) n, LATERAL (
             SELECT o.amopopr FROM pg_opclass c JOIN pg_amop o
             ON (o.amopfamily, o.amoplefttype, o.amoprighttype, o.amopstrategy) = (c.opcfamily, c.opcintype, c.opcintype, 3)
             WHERE c.oid = i.indclass[n] LIMIT 1) o
        HAVING i.indisunique AND i.indimmediate AND i.indisvalid AND count(*) = i.indnkeyatts),
       NULL, NULL
FROM pg_index i,
     LATERAL (SELECT array_remove((i.indkey::smallint[])[0:i.indnkeyatts - 1], 0::smallint)
                     || ARRAY(SELECT m[1]::smallint FROM regexp_matches(i.indexprs::text, ':varattno (\d+)', 'g') m) AS columns) k
WHERE i.indrelid = $1
UNION ALL
SELECT 'reference', f.conname::text, f.conkey, f.conkey,
       (SELECT format('SELECT n.* IS NOT NULL AND NOT EXISTS (SELECT FROM %s r WHERE %s) FROM asql_new n', f.confrelid::regclass,
                      string_agg(format('r.%I OPERATOR(%s) n.%I', r.attname, k.equals::regoper, n.attname), ' AND '))
        FROM unnest(f.confkey, f.conpfeqop, f.conkey) k (referenced, equals, referencing)
             JOIN pg_attribute r ON (r.attrelid, r.attnum) = (f.confrelid, k.referenced)
             JOIN pg_attribute n ON (n.attrelid, n.attnum) = (f.conrelid, k.referencing)
        HAVING NOT f.condeferrable AND f.conparentid = 0 AND f.confrelid <> f.conrelid),
       f.confrelid, f.confkey
FROM pg_constraint f WHERE f.conrelid = $1 AND f.contype = 'f'

-- name: partition_key
SELECT array_remove(partattrs::smallint[], 0::smallint)
       || ARRAY(SELECT m[1]::smallint FROM regexp_matches(partexprs::text, ':varattno (\d+)', 'g') m)
FROM pg_partitioned_table WHERE partrelid = $1

-- name: is_within
SELECT $1 = $2 OR $2 IN (SELECT relid FROM pg_partition_ancestors($1))

-- name: rewrites_rows
-- Bits 1 and 2 are BEFORE ROW, and $2 is the event's.
SELECT EXISTS (SELECT FROM pg_trigger
               WHERE tgrelid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree($1)) || $1)
                 AND tgtype::bigint & (3 | $2) = 3 | $2 AND tgenabled <> 'D')
       OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = $1)
