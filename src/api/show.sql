-- name: thing
SELECT t.thing, t.state, t.rows, t.version, t.recomputes, t.full_recomputes, t.strategy, t.waiting_for
FROM asql.things t
ORDER BY 1

-- name: set
SELECT c.cells, c.source, c.key, c.state, c.keys, c.bits_on, c.bytes, c.actions, c.failed
FROM asql.cells c
ORDER BY 1

-- name: secret
SELECT s.name, s.owner, s.created_at, s.updated_at FROM asql.secrets s ORDER BY 1

-- name: mailer
SELECT m.name, m.owner, m."from", m.host, m.port, m.security FROM asql.mailers m ORDER BY 1

-- name: queue
SELECT q.queue, q.waiting, q.running, q.dead, q.oldest_due FROM asql.queues q ORDER BY 1

-- name: cron
SELECT c.cron, c.schedule, c.next_run, c.last_run, c.last_result FROM asql.crons c ORDER BY 1
