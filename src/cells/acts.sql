SELECT NULL::timestamptz AS at, NULL::bigint AS id, NULL::text AS key, NULL::text AS act, NULL::text AS result,
       NULL::integer AS tries
FROM {set}
WHERE false
