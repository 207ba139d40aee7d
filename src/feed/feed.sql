-- name: save
INSERT INTO asql.live_state VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (relation) DO UPDATE
SET epoch = $2, fingerprint = $3, channel = $4, key_columns = $5, tables = $6

-- name: remove
DELETE FROM asql.live_state WHERE relation = $1

-- name: prune
-- It reads only what it deletes. It stops at the oldest running transaction, where a new cursor begins.
WITH RECURSIVE logged (relation) AS (
    (SELECT relation FROM asql.live_log ORDER BY 1 LIMIT 1)
    UNION ALL
    SELECT (SELECT relation FROM asql.live_log WHERE relation > logged.relation ORDER BY 1 LIMIT 1)
    FROM logged WHERE relation IS NOT NULL
), bounds AS MATERIALIZED (
    SELECT relation, CASE WHEN relation IN (SELECT relation FROM asql.live_state) THEN least(
        pg_snapshot_xmin(pg_current_snapshot())::text::bigint,
        (SELECT transaction FROM asql.live_log
         WHERE relation = logged.relation AND at >= now() - interval '1 day' ORDER BY 1 LIMIT 1)
    ) ELSE 9223372036854775807 END AS first_kept
    FROM logged
), pruned AS (
    DELETE FROM asql.live_log USING bounds
    WHERE live_log.relation = bounds.relation AND transaction < first_kept
    RETURNING live_log.relation, transaction
)
UPDATE asql.live_state SET pruned = greatest(live_state.pruned, latest.transaction)
FROM (SELECT relation, max(transaction) AS transaction FROM pruned GROUP BY 1) latest
WHERE live_state.relation = latest.relation

-- name: notify
SELECT pg_notify($1, 'change')

-- name: policies
-- What a row of relation $1 must meet for role $2 to read it.
SELECT concat_ws(' AND ', '(' || coalesce(string_agg(test, ' OR ') FILTER (WHERE polpermissive), 'false') || ')',
                 string_agg(test, ' AND ') FILTER (WHERE NOT polpermissive))
FROM pg_policy, format('(%s)', pg_get_expr(polqual, polrelid)) test
WHERE polrelid = $1 AND polcmd IN ('r', '*') AND polqual IS NOT NULL
  AND EXISTS (SELECT FROM unnest(polroles) role WHERE CASE WHEN role = 0 THEN true ELSE pg_has_role($2, role, 'USAGE') END)

-- name: access
-- All that the definition of relation $1 says about who reads which rows.
SELECT concat(relowner, relforcerowsecurity, ARRAY(
    SELECT concat(polpermissive, polroles, polqual) FROM pg_policy
    WHERE polrelid = $1 AND polcmd IN ('r', '*') ORDER BY oid))
FROM pg_class WHERE oid = $1 AND relrowsecurity
