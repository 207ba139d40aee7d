COPY (
    SELECT n, format('user.%s+news@mail%s.example.com', n, n % 100), format('https://example.com/people/%s?tab=posts', n),
           (ARRAY['admin', 'editor', 'reader'])[1 + n % 3], 'abc-' || n, 'Person ' || n, n % 100
    FROM generate_series(1, {lines}) AS n
) TO '{file}';
