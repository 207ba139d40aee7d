-- The roles, other than its owner, that have a privilege on relation $1.
SELECT DISTINCT CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
FROM pg_class, aclexplode(relacl)
WHERE oid = $1 AND grantee <> relowner
