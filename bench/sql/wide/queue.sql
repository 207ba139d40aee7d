--: group {backlog}
CREATE TABLE results (n int, at timestamptz DEFAULT clock_timestamp());
--: side rival
{job_table}
INSERT INTO jobs (payload, run_at) SELECT jsonb_build_object('n', n), now() + '{delay}' FROM generate_series(1, {jobs}) AS n;
--: side asql
CREATE QUEUE work CONCURRENCY 8;
CREATE THING cities KEY city AS SELECT city, count(*) FROM customers GROUP BY 1
  WHEN count > 10 DO INSERT INTO results VALUES (KEY) TO CURRENT_USER;
SELECT count(asql.push('work', jsonb_build_object('n', n), delay => '{delay}')) FROM generate_series(1, {jobs}) AS n;
ANALYZE asql.job;
--: loop push
PERFORM asql.push('work', '{"n": 0}');
--: on rival
INSERT INTO jobs (payload) VALUES ('{"n": 0}');
--: loop push-key
PERFORM asql.push('work', '{"n": 0}', key => random()::text);
--: on rival
INSERT INTO jobs (payload, key) VALUES ('{"n": 0}', random()::text) ON CONFLICT (key) WHERE key IS NOT NULL DO NOTHING;
--: loop push-lane
PERFORM asql.push('work', '{"n": 0}', lane => o::text);
--: on rival
INSERT INTO jobs (payload, lane) VALUES ('{"n": 0}', o::text);
--: loop claim-done
SELECT * INTO STRICT held FROM asql.claim('work');
COMMIT;
ASSERT asql.done(held.lease);
--: reset
SELECT count(asql.push('work', '{"n": 0}')) FROM generate_series(1, {steps});
--: on rival
{claim}
COMMIT;
DELETE FROM jobs WHERE id = held.id AND tries = held.tries;
--: reset
INSERT INTO jobs (payload) SELECT '{"n": 0}' FROM generate_series(1, {steps});
--: loop claim-fail
SELECT * INTO STRICT held FROM asql.claim('work');
COMMIT;
ASSERT asql.fail(held.lease, 'no luck');
--: reset
SELECT count(asql.push('work', '{"n": 0}')) FROM generate_series(1, {steps});
--: on rival
{claim}
COMMIT;
UPDATE jobs SET run_at = now() + '4 s', last_error = 'no luck' WHERE id = held.id AND tries = held.tries;
--: reset
INSERT INTO jobs (payload) SELECT '{"n": 0}' FROM generate_series(1, {steps});
--: loop extend
IF steps = 0 THEN
    PERFORM asql.push('work', '{"n": 0}');
    SELECT * INTO STRICT held FROM asql.claim('work');
END IF;
ASSERT asql.extend(held.lease);
--: reset
SELECT asql.done(lease) FROM (SELECT lease FROM asql.job WHERE lease IS NOT NULL OFFSET 0) AS leases;
--: on rival
IF steps = 0 THEN
    INSERT INTO jobs (payload) VALUES ('{"n": 0}');
    {claim}
END IF;
UPDATE jobs SET run_at = now() + '1 min' WHERE id = held.id AND tries = held.tries;
--: send show-queues
SHOW QUEUES;
--: on rival
SELECT count(*), count(last_error), min(run_at) FILTER (WHERE run_at <= now()) FROM jobs;
--: send first-ten
SELECT * FROM work LIMIT 10;
--: on rival
SELECT * FROM jobs LIMIT 10;
--: send show-things
SHOW THINGS;
--: once give-action
-- A waiting backlog would run first, so there the job goes to another queue.
CREATE OR REPLACE QUEUE {prompt_queue} DO INSERT INTO results VALUES ((JOB.payload ->> 'n')::int) TO CURRENT_USER;
--: loop commit-to-start
PERFORM pg_sleep(0.02), asql.push('{prompt_queue}', '{"n": -1}');
started := clock_timestamp();
COMMIT;
WHILE micros IS NULL LOOP
    PERFORM pg_sleep(0.005);
    SELECT extract(epoch FROM at - started) * 1e6 INTO micros FROM results WHERE n = -1 AND at > started;
END LOOP;
