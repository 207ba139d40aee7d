-- Looped in the server, where no round trip hides the difference.
CREATE PROCEDURE workload(units int) LANGUAGE plpgsql AS $$
DECLARE
    wanted int;
    totals record;
BEGIN
    FOR i IN 1..units LOOP
        wanted := 1 + floor(random() * ({lines} / 10));
        SELECT * INTO STRICT totals FROM summary WHERE orderno = wanted;
    END LOOP;
END $$;
