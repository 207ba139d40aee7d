WITH expected AS ({query}), stored AS (TABLE summary)
SELECT count(*)
FROM (
    (TABLE expected EXCEPT ALL TABLE stored)
    UNION ALL
    (TABLE stored EXCEPT ALL TABLE expected)
) AS differences;
