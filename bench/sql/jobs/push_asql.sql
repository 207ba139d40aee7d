SELECT count(asql.push('work', jsonb_build_object('n', n))) FROM generate_series({first}, {last}) AS n
