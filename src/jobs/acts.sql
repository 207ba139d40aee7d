SELECT * FROM (
    SELECT a.at, a.id, a.key, a.act, a.result, a.tries{more}
    FROM asql.acts a
    WHERE a.relation = {relation} AND {condition}
    ORDER BY a.at DESC, a.id DESC
    LIMIT 64) latest
ORDER BY 1, 2
