-- One statement has one snapshot, so the two sides must agree exactly.
WITH stored AS (
    SELECT * FROM order_totals
), computed AS (
    SELECT orderno, COUNT(*), SUM(qty), SUM(picked) FROM lines GROUP BY orderno
), differences AS (
    (TABLE stored EXCEPT ALL TABLE computed)
    UNION ALL
    (TABLE computed EXCEPT ALL TABLE stored)
)
SELECT SUM(line_count), SUM(picked), (SELECT COUNT(*) FROM differences) FROM stored;
