-- Half-empty pages keep every update HOT, even when one statement changes all the groups.
CREATE TABLE summary WITH (fillfactor = 50) AS {query};
ALTER TABLE summary ADD PRIMARY KEY ({key});

-- The two halves of a key move. The common changes have their statements inline, to save the call.
CREATE FUNCTION add_to_group(k int, n bigint, q bigint, p bigint) RETURNS void
LANGUAGE plpgsql STRICT AS $$
BEGIN
    INSERT INTO summary AS s VALUES (k, n, q, p)
    ON CONFLICT ({key}) DO UPDATE
    SET line_count = s.line_count + n, qty = s.qty + q, picked = s.picked + p;
END $$;

CREATE FUNCTION take_from_group(k int, n bigint, q bigint, p bigint) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    remaining bigint;
BEGIN
    UPDATE summary SET line_count = line_count - n, qty = qty - q, picked = picked - p
    WHERE {key} = k
    RETURNING line_count INTO remaining;
    IF remaining = 0 THEN
        DELETE FROM summary WHERE {key} = k;
    END IF;
END $$;
