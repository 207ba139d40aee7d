CREATE TABLE ran (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), what text);

CREATE THING watched KEY orderno INTO kept KEEP 7 DAYS
  AS SELECT orderno, count(*) AS line_count, sum(qty) AS qty FROM lines GROUP BY orderno
  WHEN qty >= 100 AS big DO INSERT INTO public.ran (what) VALUES ('big ' || KEY) TO CURRENT_USER;

CREATE CELLS picking ON lines KEY orderno (lines COUNT, done COUNT WHEN picked >= qty, ready BIT ALL picked >= qty)
  ON RISE ready DO INSERT INTO public.ran (what) VALUES ('rise ' || KEY) TO CURRENT_USER
  ON FALL ready DO INSERT INTO public.ran (what) VALUES ('fall ' || KEY) TO CURRENT_USER;

CREATE SECRET token AS 'classified-token';
CREATE MAILER office HOST '127.0.0.1' PORT $SMTP_PORT SECURITY 'none' FROM 'office@example.com';

CREATE QUEUE chores DO INSERT INTO public.ran (what) VALUES ('chore ' || JOB.payload::text) TO CURRENT_USER;
CREATE QUEUE by_hand;
CREATE QUEUE hooks NOTIFY '$URL' HEADER 'Authorization: {{secret:token}}' BODY '{{payload}}';
CREATE QUEUE letters MAIL office TO 'ann@example.com' SUBJECT '{{payload}}' BODY 'Text';

CREATE CRON leap_day '0 0 29 2 *' DO INSERT INTO public.ran (what) VALUES ('tick') TO CURRENT_USER;

CREATE LIVE ON lines;
CREATE LIVE ON watched;
CREATE LIVE ON picking;

CREATE TABLE members (id int PRIMARY KEY, email text, doc jsonb);
CREATE RULES ON members (email EMAIL UNIQUE);
CREATE MIGRATION members_now ON members (doc) (plan WAS tier, seats DEFAULT '1');
