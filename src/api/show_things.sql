SELECT t.thing, t.state, t.rows, t.version, t.recomputes, t.full_recomputes, t.strategy, t.waiting_for
FROM asql.things t
ORDER BY 1
