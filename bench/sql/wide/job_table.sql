CREATE TABLE jobs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    payload jsonb,
    run_at timestamptz NOT NULL DEFAULT now(),
    tries int NOT NULL DEFAULT 0,
    key text,
    lane text,
    last_error text
);
CREATE INDEX ON jobs (run_at, id);
CREATE UNIQUE INDEX ON jobs (key) WHERE key IS NOT NULL;
CREATE INDEX ON jobs (lane, id) WHERE lane IS NOT NULL;
