CREATE PROCEDURE workload(units int) LANGUAGE plpgsql AS $$
DECLARE
    last_line bigint := (SELECT max(id) FROM lines);
    last_order int := (SELECT max(orderno) FROM lines);
BEGIN
    INSERT INTO lines
    SELECT last_line + n, last_order + (n + 9) / 10, 1, 1 + n % 9, 0
    FROM generate_series(1, units) AS n;
END $$;
