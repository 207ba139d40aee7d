-- name: save
INSERT INTO asql.live_state VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (relation) DO UPDATE
SET epoch = $2, fingerprint = $3, channel = $4, key_columns = $5, tables = $6

-- name: remove
DELETE FROM asql.live_state WHERE relation = $1

-- name: prune
WITH pruned AS (
    DELETE FROM asql.live_log
    WHERE at < now() - interval '1 day' OR epoch NOT IN (SELECT epoch FROM asql.live_state)
    RETURNING epoch, transaction
)
UPDATE asql.live_state SET pruned = greatest(live_state.pruned, latest.transaction)
FROM (SELECT epoch, max(transaction) AS transaction FROM pruned GROUP BY 1) latest
WHERE live_state.epoch = latest.epoch

-- name: notify
SELECT pg_notify($1, 'change')

-- name: policies
-- What a row of relation $1 must meet for role $2 to read it.
SELECT concat_ws(' AND ', '(' || coalesce(string_agg(test, ' OR ') FILTER (WHERE polpermissive), 'false') || ')',
                 string_agg(test, ' AND ') FILTER (WHERE NOT polpermissive))
FROM pg_policy, format('(%s)', pg_get_expr(polqual, polrelid)) test
WHERE polrelid = $1 AND polcmd IN ('r', '*') AND polqual IS NOT NULL
  AND EXISTS (SELECT FROM unnest(polroles) role WHERE CASE WHEN role = 0 THEN true ELSE pg_has_role($2, role, 'USAGE') END)
