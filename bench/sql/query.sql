SELECT {key}, count(*) AS line_count, sum(qty) AS qty, sum(picked) AS picked
FROM lines {join}
GROUP BY {key}
