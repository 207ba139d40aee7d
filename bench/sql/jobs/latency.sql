SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY extract(epoch FROM results.at - commits.at)::float8 * 1000)
FROM commits JOIN results USING (n)
