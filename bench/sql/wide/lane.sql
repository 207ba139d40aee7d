--: group one-lane
CREATE TABLE results (n int, at timestamptz DEFAULT clock_timestamp());
--: side rival
{job_table}
INSERT INTO jobs (payload, lane) SELECT jsonb_build_object('n', n), 'only' FROM generate_series(1, {jobs}) AS n;
--: side asql
CREATE QUEUE work DO INSERT INTO results VALUES ((JOB.payload ->> 'n')::int) TO CURRENT_USER;
PAUSE QUEUE work;
SELECT count(asql.push('work', jsonb_build_object('n', n), lane => 'only')) FROM generate_series(1, {jobs}) AS n;
ANALYZE asql.job;
--: loop drain
EXECUTE 'RESUME QUEUE work';
COMMIT;
WHILE micros IS NULL LOOP
    PERFORM pg_sleep(0.05);
    SELECT extract(epoch FROM max(at) - min(at)) * 1e6 / nullif(count(*) - 1, 0) INTO micros FROM results WHERE at > started;
END LOOP;
EXECUTE 'PAUSE QUEUE work';
--: reset
WITH ran AS (DELETE FROM results RETURNING n) SELECT count(asql.push('work', jsonb_build_object('n', n), lane => 'only')) FROM ran;
--: on rival
DELETE FROM jobs WHERE id = (SELECT id FROM jobs WHERE lane = 'only' ORDER BY id LIMIT 1 FOR UPDATE)
RETURNING payload INTO STRICT held;
INSERT INTO results VALUES ((held.payload ->> 'n')::int);
--: reset
WITH ran AS (DELETE FROM results RETURNING n) INSERT INTO jobs (payload, lane) SELECT jsonb_build_object('n', n), 'only' FROM ran;
