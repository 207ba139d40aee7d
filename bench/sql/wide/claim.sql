UPDATE jobs SET run_at = now() + '1 min', tries = tries + 1
WHERE id = (SELECT id FROM jobs WHERE run_at <= now() ORDER BY run_at, id LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING id, payload, tries INTO STRICT held;
