-- name: keys
SELECT i.indkey[0]::bigint, c.conname::text
FROM pg_index i
     LEFT JOIN pg_constraint c ON c.conrelid = i.indrelid AND c.conindid = i.indexrelid AND c.contype = 'u'
                              AND c.conparentid = 0 AND c.conname ~ ('_' || $2 || '[0-9]*$')
WHERE i.indrelid = $1 AND i.indisunique AND i.indisvalid AND i.indimmediate AND i.indnkeyatts = 1 AND i.indpred IS NULL
