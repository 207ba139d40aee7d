SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
    SELECT ROW('record', json_build_object('n', n), NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec
    FROM generate_series({first}, {last}) AS n))
