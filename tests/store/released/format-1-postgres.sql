SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.alerts (
    id bigint NOT NULL,
    url text,
    turn double precision,
    doc text
);
CREATE TABLE public.edges (
    parent bigint NOT NULL,
    child bigint NOT NULL,
    is_gate bigint
);
CREATE TABLE public.group_limits (
    id text NOT NULL,
    doc text
);
CREATE TABLE public.jobs (
    id bigint NOT NULL,
    name text,
    project text,
    source text,
    next double precision,
    last_due bigint,
    priority bigint,
    deleted double precision,
    flows_kept bigint,
    mean_seconds double precision,
    succeeded_at double precision,
    at_boot bigint,
    words text,
    doc text
);
CREATE TABLE public.meta (
    id bigint NOT NULL,
    format bigint,
    doc text
);
CREATE TABLE public.nodes (
    id text NOT NULL,
    seen double precision,
    doc text
);
CREATE TABLE public.outputs (
    id text NOT NULL,
    run bigint,
    doc text
);
CREATE TABLE public.runs (
    id bigint NOT NULL,
    job bigint,
    flow bigint,
    root bigint,
    state text,
    hold bigint,
    turn double precision,
    lane text,
    group_name text,
    owner text,
    stop text,
    ended double precision,
    doc text
);
CREATE TABLE public.servers (
    id text NOT NULL,
    doc text
);
CREATE TABLE public.tallies (
    slot bigint NOT NULL,
    kind text NOT NULL,
    label text NOT NULL,
    count double precision
);
INSERT INTO public.alerts VALUES (1, 'RECEIVER_URL', 1893456001, '{"id":1,"url":"RECEIVER_URL","turn":1893456000.0,"created":1893456000.0,"body":{"event":"failure","text":"alerts failed (run 7): exit status 1","job":9,"name":"alerts","project":null,"run":{"id":7,"job":9,"name":"alerts","flow":7,"trigger":"manual","due":"2030-01-01T00:00:00+00:00","state":"failed","reason":"exit status 1","exit_code":1,"started":"2029-12-31T23:59:59.995356+00:00","ended":"2029-12-31T23:59:59.997300+00:00","attempt":1,"attempts":[],"shard":0,"node":"here","priority":0,"group":null,"after":[],"vars":{}}},"tries":1}');
INSERT INTO public.edges VALUES (1, 2, 0);
INSERT INTO public.edges VALUES (3, 4, 1);
INSERT INTO public.group_limits VALUES ('g', '{"id":"g","limit":0}');
INSERT INTO public.jobs VALUES (9, 'alerts', NULL, NULL, NULL, NULL, 0, NULL, 1, NULL, NULL, 0, '9 alerts  test -e mended', '{"id":9,"spec":{"exec":"test -e mended","cron":"@manual","name":"alerts","timezone":"UTC","notify":["RECEIVER_URL"]},"description":"Only when asked","flows_kept":1,"last_run":7,"recent":["failed"],"troubles":{"failure":1893456000.0},"alerted":[1893456000.0]}');
INSERT INTO public.jobs VALUES (2, 'step', NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 0, '2 step  echo $minutely_var_rows $minutely_var_who >> steps', '{"id":2,"spec":{"exec":"echo $MINUTELY_VAR_rows $MINUTELY_VAR_who >> steps","name":"step","timezone":"UTC","group":"g","after":["first"],"when":"rows > 1"},"last_run":2}');
INSERT INTO public.jobs VALUES (1, 'first', 'shop', NULL, NULL, NULL, 0, NULL, 2, 0.0010101795196533203, 1893441599.99744, 0, '1 first shop printf ''a\000b\n''; echo $key; echo ''${setvalue(rows=2)}''', '{"id":1,"spec":{"exec":"printf ''a\\000b\\n''; echo $KEY; echo ''${setValue(rows=2)}''","cron":"@manual","name":"first","project":"shop","timezone":"UTC","env":{"KEY":"kept"},"overlap":"wait"},"description":"Only when asked","is_followed":true,"flows_kept":2,"last_run":3,"recent":["succeeded"],"successes":1,"succeeded_at":1893441599.99744,"succeeded_due":1893441600.0,"mean_seconds":0.0010101795196533203,"peak_seconds":0.0010101795196533203}');
INSERT INTO public.jobs VALUES (6, NULL, NULL, 'PUT /crontab', 1893502800, NULL, 0, NULL, 0, NULL, NULL, 0, '6   echo twin', '{"id":6,"spec":{"exec":"echo twin","cron":"0 13 * * *","timezone":"UTC"},"source":"PUT /crontab","description":"At 13:00 every day","next":1893502800}');
INSERT INTO public.jobs VALUES (7, NULL, NULL, 'PUT /crontab', 1893506400, NULL, 0, NULL, 0, NULL, NULL, 0, '7   echo twin', '{"id":7,"spec":{"exec":"echo twin","cron":"0 14 * * *","timezone":"UTC"},"source":"PUT /crontab","description":"At 14:00 every day","next":1893506400}');
INSERT INTO public.jobs VALUES (5, NULL, NULL, 'PUT /crontab', NULL, NULL, 0, NULL, 0, NULL, NULL, 0, '5   echo backup with $password', '{"id":5,"spec":{"exec":"echo backup with $PASSWORD","cron":"0 12 * * *","timezone":"UTC","env":{"PASSWORD":"hunter2-canary"},"paused":true},"source":"PUT /crontab","description":"At 12:00 every day"}');
INSERT INTO public.jobs VALUES (3, 'extract', NULL, NULL, 1893531600, 1893445200, 0, NULL, 1, NULL, NULL, 0, '3 extract  test -e mended && echo ''${setvalue(day=31)}''', '{"id":3,"spec":{"exec":"test -e mended && echo ''${setValue(day=31)}''","cron":"0 21 * * *","name":"extract","timezone":"UTC"},"description":"At 21:00 every day","next":1893531600.0,"last_due":1893445200,"is_followed":true,"flows_kept":1,"last_run":4,"recent":["failed"]}');
INSERT INTO public.jobs VALUES (4, 'gate', NULL, NULL, 1893535200, 1893448800, 0, NULL, 1, NULL, NULL, 0, '4 gate  echo >> gate', '{"id":4,"spec":{"exec":"echo >> gate","cron":"0 22 * * *","name":"gate","timezone":"UTC","after":["extract"]},"description":"At 22:00 every day","next":1893535200,"last_due":1893448800,"flows_kept":1,"last_run":5}');
INSERT INTO public.jobs VALUES (8, 'retries', NULL, NULL, NULL, NULL, 0, NULL, 1, NULL, NULL, 0, '8 retries  test -e mended', '{"id":8,"spec":{"exec":"test -e mended","cron":"@manual","name":"retries","timezone":"UTC","retries":1,"retry_delay":3600},"description":"Only when asked","flows_kept":1,"last_run":6}');
INSERT INTO public.meta VALUES (1, 1, '{"id":1,"format":1,"counters":{"job":9,"run":7,"variable":1,"alert":1},"token":"old-token"}');
INSERT INTO public.nodes VALUES ('a46c9d962b48', 1893456000, '{"id":"a46c9d962b48","name":"here","seat":"a46c9d962b48","slots":256,"started":1893456030.0,"seen":1893456000.0,"cpu":36.4,"memory":1.4}');
INSERT INTO public.outputs VALUES ('1.1', 1, '{"id":"1.1","run":1,"head":"YQBiCmtlcHQKJHtzZXRWYWx1ZShyb3dzPTIpfQo=","tail":"","size":29}');
INSERT INTO public.runs VALUES (1, 1, 1, 1, 'succeeded', 0, NULL, NULL, NULL, NULL, NULL, 1893441599.99744, '{"id":1,"job":1,"flow":1,"root":1,"trigger":"manual","due":1893441600.0,"zone":"UTC","name":"first","state":"succeeded","exit_code":0,"started":1893441599.99643,"ended":1893441599.99744,"shards":1,"home":"here","node":"here","is_open":true,"followers":[2],"inherited":{"who":["early",0]},"sets":{"rows":["2",1]}}');
INSERT INTO public.runs VALUES (2, 2, 1, 1, 'queued', 0, 1893441600, '["g",[],"here"]', 'g', NULL, NULL, NULL, '{"id":2,"job":2,"flow":1,"root":1,"trigger":"after","due":1893441600.0,"zone":"UTC","name":"step","state":"queued","reason":"waits for a free slot in group g","turn":1893441600.0,"group_name":"g","lane":"[\"g\",[],\"here\"]","shards":1,"pin":"here","home":"here","is_open":true,"parents":[1],"inherited":{"who":["early",0],"rows":["2",1]}}');
INSERT INTO public.runs VALUES (3, 1, 3, 1, 'waiting', 5, NULL, NULL, NULL, NULL, NULL, NULL, '{"id":3,"job":1,"flow":3,"root":1,"trigger":"manual","due":1893441600.0,"zone":"UTC","name":"first","reason":"waits for the runs before it","hold":5,"inherited":{"who":["late",0]}}');
INSERT INTO public.runs VALUES (4, 3, 4, 3, 'failed', 0, NULL, NULL, NULL, NULL, NULL, 1893445199.994701, '{"id":4,"job":3,"flow":4,"root":3,"trigger":"schedule","due":1893445200.0,"zone":"UTC","name":"extract","state":"failed","reason":"exit status 1","exit_code":1,"started":1893445199.993604,"ended":1893445199.994701,"shards":1,"home":"here","node":"here","is_open":true}');
INSERT INTO public.runs VALUES (5, 4, 5, 4, 'waiting', 4, 1893535200, NULL, NULL, NULL, NULL, NULL, '{"id":5,"job":4,"flow":5,"root":4,"trigger":"schedule","due":1893448800,"zone":"UTC","name":"gate","reason":"waits for a success of extract","hold":4,"turn":1893535200,"since":1893362400}');
INSERT INTO public.runs VALUES (6, 8, 6, 8, 'waiting', 2, 1893459599.997249, NULL, NULL, NULL, NULL, NULL, '{"id":6,"job":8,"flow":6,"root":8,"trigger":"manual","due":1893456000.0,"zone":"UTC","name":"retries","reason":"waits 3600 s to try again","attempt":2,"attempts":[{"state":"failed","exit_code":1,"reason":"exit status 1","node":"here","started":1893455999.995197,"ended":1893455999.997249}],"retried":1,"hold":2,"turn":1893459599.997249,"shards":1,"home":"here","mark":"a46c9d962b48.6.1","is_open":true}');
INSERT INTO public.runs VALUES (7, 9, 7, 9, 'failed', 0, NULL, NULL, NULL, NULL, NULL, 1893455999.9973, '{"id":7,"job":9,"flow":7,"root":9,"trigger":"manual","due":1893456000.0,"zone":"UTC","name":"alerts","state":"failed","reason":"exit status 1","exit_code":1,"started":1893455999.995356,"ended":1893455999.9973,"shards":1,"home":"here","node":"here","is_open":true}');
INSERT INTO public.servers VALUES ('here', '{"id":"here"}');
INSERT INTO public.tallies VALUES (0, 'state', 'succeeded', 1);
INSERT INTO public.tallies VALUES (2103824, 'succeeded', 'shop', 1);
INSERT INTO public.tallies VALUES (2103828, 'failed', '', 1);
INSERT INTO public.tallies VALUES (0, 'lateness', '0.005', 1);
INSERT INTO public.tallies VALUES (0, 'lateness', 'sum', 0);
INSERT INTO public.tallies VALUES (0, 'state', 'failed', 2);
INSERT INTO public.tallies VALUES (2103840, 'failed', '', 1);
INSERT INTO public.tallies VALUES (0, 'duration', '0.005', 3);
INSERT INTO public.tallies VALUES (0, 'duration', 'sum', 0.0040509700775146484);
ALTER TABLE ONLY public.alerts
    ADD CONSTRAINT alerts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.edges
    ADD CONSTRAINT edges_pkey PRIMARY KEY (parent, child);
ALTER TABLE ONLY public.group_limits
    ADD CONSTRAINT group_limits_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.meta
    ADD CONSTRAINT meta_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.outputs
    ADD CONSTRAINT outputs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.servers
    ADD CONSTRAINT servers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (slot, kind, label);
CREATE INDEX alerts_turn ON public.alerts USING btree (turn);
CREATE INDEX alerts_url ON public.alerts USING btree (url, id);
CREATE INDEX edges_child ON public.edges USING btree (child);
CREATE UNIQUE INDEX jobs_name ON public.jobs USING btree (name) WHERE (name IS NOT NULL);
CREATE INDEX jobs_next ON public.jobs USING btree (next, priority DESC, id) WHERE (next IS NOT NULL);
CREATE INDEX outputs_run ON public.outputs USING btree (run);
CREATE INDEX runs_active ON public.runs USING btree (root, hold, id) WHERE (ended IS NULL);
CREATE INDEX runs_ended ON public.runs USING btree (ended) WHERE (ended IS NOT NULL);
CREATE INDEX runs_flow ON public.runs USING btree (flow, job);
CREATE INDEX runs_job ON public.runs USING btree (job, id);
CREATE INDEX runs_owner ON public.runs USING btree (owner, group_name) WHERE (owner IS NOT NULL);
CREATE INDEX runs_queue ON public.runs USING btree (lane, turn, id) WHERE (lane IS NOT NULL);
CREATE INDEX runs_state ON public.runs USING btree (state, id);
CREATE INDEX runs_timer ON public.runs USING btree (state, turn) WHERE ((state = 'waiting'::text) AND (turn IS NOT NULL));
