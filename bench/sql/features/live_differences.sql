-- Every write adds to `picked`, so the lines that have changed are those where it is no longer 0.
SELECT count(*)
FROM asql.changes('lines', '{cursor}') AS given
     FULL JOIN (SELECT id, to_jsonb(lines) AS row FROM lines WHERE picked > 0) AS changed
     ON (given.key -> 'id')::bigint = changed.id
WHERE given.row IS DISTINCT FROM changed.row;
