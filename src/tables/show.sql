-- name: rules
SELECT r.source, r.rules FROM asql.rules r ORDER BY 1

-- name: migrations
SELECT m.migration, m.source, m.document FROM asql.migrations m ORDER BY 1
