-- A storage quota for each tenant. A webhook is called at 80% and at 100%, and each tenant reads only its own usage.
--
--   make psql ARGS='--set url=<your receiver> --file examples/quota/quota.sql'
--
-- Run it as a superuser, in a database that has the extension. It creates the roles acme and globex.

\if :{?url}
\else
  \echo 'Say where the webhooks go: psql --set url=...'
  \quit
\endif

CREATE TABLE tenants (tenant text PRIMARY KEY, quota bigint NOT NULL);
CREATE TABLE files (tenant text REFERENCES tenants, name text, bytes bigint NOT NULL, PRIMARY KEY (tenant, name));
INSERT INTO tenants VALUES ('acme', 1000), ('globex', 5000);

-- Each WHEN acts once when its condition turns true for a tenant, and again only after it has been false.
-- Lowering a quota counts just as adding a file does.
CREATE THING storage KEY tenant INTO storage_report
  AS SELECT tenant, sum(bytes) AS used, max(quota) AS quota FROM tenants JOIN files USING (tenant) GROUP BY tenant
  WHEN used >= 0.8 * quota AS at_80 NOTIFY :'url'
  WHEN used >= quota AS at_100 NOTIFY :'url';

-- The INTO table is an ordinary table, so it takes a policy. Tenants get no rights on the Thing or its sources.
CREATE ROLE acme;
CREATE ROLE globex;
GRANT SELECT ON storage_report TO acme, globex;
ALTER TABLE storage_report ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_usage ON storage_report USING (tenant = current_user);

INSERT INTO files VALUES ('acme', 'logo.png', 500), ('globex', 'plan.pdf', 300);
INSERT INTO files VALUES ('acme', 'video.mp4', 350);  -- 85%: the first webhook
INSERT INTO files VALUES ('acme', 'notes.txt', 50);   -- 90%: nothing new

-- Ask what an upload would set off, and then make it.
WHAT IF (INSERT INTO files VALUES ('acme', 'backup.zip', 150));
INSERT INTO files VALUES ('acme', 'backup.zip', 150);  -- 105%: the second webhook

SET ROLE acme;
TABLE storage_report;
SET ROLE globex;
TABLE storage_report;
RESET ROLE;

-- The webhooks go out a moment after their commits. This shows how each has fared.
SHOW THING storage ACTS;
