SELECT count(*)
FROM ({query}) AS expected
WHERE asql.cache('/orders/' || orderno, 3600, 'SELECT * FROM summary WHERE orderno = ' || orderno)
      <> jsonb_build_array(expected);
