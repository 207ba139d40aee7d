-- More cases of the group before: the statements that could be slowed by its backlog.
--: once create-queue
CREATE QUEUE fragile TRIES 1;
--: loop retry-job
PERFORM asql.push('fragile', '{}');
SELECT id, asql.fail(lease, 'no luck') INTO STRICT held FROM asql.claim('fragile');
COMMIT;
started := clock_timestamp();
EXECUTE 'RETRY JOB ' || held.id;
COMMIT;
micros := extract(epoch FROM clock_timestamp() - started) * 1e6;
--: loop push-cancel-job
EXECUTE 'CANCEL JOB ' || asql.push('work', '{}');
--: send retry-queue
RETRY QUEUE work;
--: send show-queue-dead
SHOW QUEUE work DEAD;
--: once show-queue
SHOW QUEUE work;
--: send jobs-view
SELECT * FROM asql.jobs LIMIT 10;
--: send acts-view
SELECT * FROM asql.acts LIMIT 10;
--: once pause-queue
PAUSE QUEUE work;
--: once resume-queue
RESUME QUEUE work;
--: once hold
SELECT asql.hold();
--: once resume
SELECT asql.resume();
--: once create-cron
CREATE CRON nightly '0 3 * * *' DO INSERT INTO results VALUES (0) TO CURRENT_USER;
--: once run-cron
RUN CRON nightly;
--: send show-crons
SHOW CRONS;
--: send show-cron-acts
SHOW CRON nightly ACTS;
--: once pause-cron
PAUSE CRON nightly;
--: once resume-cron
RESUME CRON nightly;
--: once drop-cron
DROP CRON nightly;
--: once create-secret
CREATE SECRET smtp AS 'first';
--: send rotate-secret
CREATE OR REPLACE SECRET smtp AS 'second';
--: send show-secrets
SHOW SECRETS;
--: once create-mailer
CREATE MAILER office HOST 'smtp.example.com' USER 'shop' PASSWORD SECRET smtp FROM 'shop@example.com';
--: send show-mailers
SHOW MAILERS;
--: once drop-mailer
DROP MAILER office;
--: once drop-secret
DROP SECRET smtp;
--: once drop-queue
DROP QUEUE work;
