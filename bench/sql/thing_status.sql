SELECT state::text, full_recomputes::bigint FROM asql.things;
