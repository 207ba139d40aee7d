SELECT c.cells, c.source, c.key, c.state, c.keys, c.bits_on, c.bytes, c.actions, c.failed
FROM asql.cells c
ORDER BY 1
