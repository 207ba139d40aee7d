CREATE QUEUE work CONCURRENCY {concurrency}
  DO INSERT INTO results (n) VALUES ((JOB.payload ->> 'n')::int) TO CURRENT_USER;
