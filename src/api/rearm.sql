-- A Thing puts its other triggers right itself.
SELECT format('ALTER TABLE %s ENABLE %s TRIGGER %I', t.tgrelid::regclass, wanted.word, t.tgname)
FROM pg_trigger t
     JOIN pg_class c ON c.oid = t.tgrelid
     JOIN (VALUES ('guard', 'A', 'ALWAYS'), ('local_only', 'R', 'REPLICA')) wanted (name, code, word) ON wanted.name = t.tgname
WHERE c.relnamespace IN (to_regnamespace('asql'), to_regnamespace('asql_store')) AND t.tgenabled::text <> wanted.code
