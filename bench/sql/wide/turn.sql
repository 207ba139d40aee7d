-- Repeats a step, each time with another order `o`, and gives its mean time. A step that sets `micros` has timed
-- itself, and is the turn's only one.
CREATE OR REPLACE PROCEDURE public.turn(INOUT micros float8) LANGUAGE plpgsql AS $turn$
DECLARE
    origin bigint := random() * {orders};
    -- A prime stride scatters the orders, and repeats none until all have come.
    drawn int[] := ARRAY(SELECT 1 + (origin + n * 7919) % {orders} FROM generate_series(1, {most_steps}) AS n);
    o int;
    steps int := 0;
    held record;
    started timestamptz := clock_timestamp();
    deadline timestamptz := started + interval '50 ms';
BEGIN
    FOREACH o IN ARRAY drawn LOOP
        {step}
        COMMIT;
        steps := steps + 1;
        EXIT WHEN micros IS NOT NULL OR clock_timestamp() > deadline;
    END LOOP;
    micros := coalesce(micros, extract(epoch FROM clock_timestamp() - started) * 1e6 / steps);
    INSERT INTO touched SELECT unnest(drawn[:steps]);
END $turn$;
