CREATE FUNCTION asql.cache(key text, seconds double precision, query text) RETURNS jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_cache';

CREATE FUNCTION asql.uncache(prefix text) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'asql_uncache';
