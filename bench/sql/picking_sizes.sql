SELECT pg_total_relation_size('picking_table')::float8 / keys,
       bytes::float8 / keys,
       NOT EXISTS (SELECT FROM picking AS a FULL JOIN picking_table AS b USING (orderno) WHERE a::text IS DISTINCT FROM b::text)
FROM asql.cells;
