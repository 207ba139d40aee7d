-- One line of each order, so there is nothing to net.
CREATE PROCEDURE workload(units int) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE lines SET picked = picked + 1 WHERE id % 10 = 0 AND id <= units * 10;
END $$;
