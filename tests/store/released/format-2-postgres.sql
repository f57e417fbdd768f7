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
    kind bigint
);
CREATE TABLE public.flows (
    id bigint NOT NULL,
    job bigint,
    state text,
    ended double precision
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
    doc text,
    failing bigint,
    paused bigint,
    is_once bigint,
    expires double precision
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
    doc text,
    weight bigint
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
    doc text,
    began double precision,
    project text
);
CREATE TABLE public.servers (
    id text NOT NULL,
    doc text
);
CREATE TABLE public.sources (
    id text NOT NULL,
    doc text
);
CREATE TABLE public.tallies (
    slot bigint NOT NULL,
    kind text NOT NULL,
    label text NOT NULL,
    count double precision
);
CREATE TABLE public.variables (
    id bigint NOT NULL,
    flow bigint,
    weight bigint,
    doc text
);
INSERT INTO public.alerts VALUES (1, 'RECEIVER_URL', 1893456001, '{"id":1,"url":"RECEIVER_URL","turn":1893456001.0,"created":1893456000.0,"body":{"event":"failure","text":"alerts failed (run 9): exit status 1","job":12,"name":"alerts","project":null,"run":{"id":9,"job":12,"name":"alerts","flow":9,"trigger":"manual","due":"2030-01-01T00:00:00+00:00","state":"failed","cause":"exit","reason":"exit status 1","exit_code":1,"http_status":null,"started":"2029-12-31T23:59:59.995594+00:00","ended":"2029-12-31T23:59:59.996713+00:00","attempt":1,"attempts":[],"shard":0,"node":"here","priority":0,"group":null,"after":[],"waits_for":[],"vars":{}},"output":"","node":"here"},"tries":1}');
INSERT INTO public.edges VALUES (1, 2, 0);
INSERT INTO public.edges VALUES (3, 4, 1);
INSERT INTO public.edges VALUES (5, 7, 2);
INSERT INTO public.edges VALUES (6, 7, 2);
INSERT INTO public.flows VALUES (1, 1, 'running', NULL);
INSERT INTO public.flows VALUES (3, 1, 'running', NULL);
INSERT INTO public.flows VALUES (5, 5, 'succeeded', 1893445199.99876);
INSERT INTO public.flows VALUES (4, 3, 'failed', 1893445199.998655);
INSERT INTO public.flows VALUES (6, 7, 'running', NULL);
INSERT INTO public.flows VALUES (7, 4, 'running', NULL);
INSERT INTO public.group_limits VALUES ('g', '{"id":"g","limit":0}');
INSERT INTO public.jobs VALUES (5, 'left', NULL, NULL, 1893531600, 1893445200, 0, NULL, 1, 0.0010509490966796875, 1893445199.99876, 0, '5 left  echo ''${setvalue(left=1)}'' ', '{"id":5,"spec":{"exec":"echo ''${setValue(left=1)}''","cron":"0 21 * * *","name":"left","timezone":"UTC"},"revision":"91ab52f5767b","created":1893441600.0,"description":"At 21:00 every day","next":1893531600.0,"last_due":1893445200,"aimed":1893441600.0,"is_followed":true,"flows_kept":1,"last_run":5,"recent":["succeeded"],"succeeded_at":1893445199.99876,"succeeded_due":1893445200.0,"succeeded_flow":5,"successes":1,"mean_seconds":0.0010509490966796875,"peak_seconds":0.0010509490966796875}', 0, 0, 0, NULL);
INSERT INTO public.jobs VALUES (6, 'right', NULL, NULL, 1893459600, NULL, 0, NULL, 0, NULL, NULL, 0, '6 right  echo ''${setvalue(right=2)}'' ', '{"id":6,"spec":{"exec":"echo ''${setValue(right=2)}''","cron":"0 1 * * *","name":"right","timezone":"UTC"},"revision":"fa266a9eba5a","created":1893441600.0,"description":"At 01:00 every day","next":1893459600.0,"aimed":1893441600.0,"is_followed":true}', 0, 0, 0, NULL);
INSERT INTO public.jobs VALUES (2, 'step', NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, 0, '2 step  echo $minutely_var_rows $minutely_var_who >> steps ', '{"id":2,"spec":{"exec":"echo $MINUTELY_VAR_rows $MINUTELY_VAR_who >> steps","name":"step","timezone":"UTC","group":"g","after":["first"],"when":"rows > 1"},"revision":"509a40a8255e","created":1893441600.0,"aimed":1893441600.0,"is_follower":true,"last_run":2}', 0, 0, 0, NULL);
INSERT INTO public.jobs VALUES (9, NULL, NULL, 'PUT /crontab', 1893502800, NULL, 0, NULL, 0, NULL, NULL, 0, '9   echo twin ', '{"id":9,"spec":{"exec":"echo twin","cron":"0 13 * * *","timezone":"UTC","cwd":"~"},"revision":"0190b880ceda","created":1893441600.0,"source":"PUT /crontab","said":["cron","exec","env"],"description":"At 13:00 every day","next":1893502800,"aimed":1893441600.0}', 0, 0, 0, NULL);
INSERT INTO public.jobs VALUES (1, 'first', 'shop', NULL, NULL, NULL, 0, NULL, 2, 0.0013267993927001953, 1893441599.996518, 0, '1 first shop printf ''a\000b\n''; echo $key; echo ''${setvalue(rows=2)}'' ', '{"id":1,"spec":{"exec":"printf ''a\\000b\\n''; echo $KEY; echo ''${setValue(rows=2)}''","cron":"@manual","name":"first","project":"shop","timezone":"UTC","env":{"KEY":"kept"},"overlap":"wait"},"revision":"bc5184c07e3f","created":1893441600.0,"description":"Only when asked","aimed":1893441600.0,"is_followed":true,"flows_kept":2,"last_run":3,"recent":["succeeded"],"succeeded_at":1893441599.996518,"succeeded_due":1893441600.0,"succeeded_flow":1,"successes":1,"mean_seconds":0.0013267993927001953,"peak_seconds":0.0013267993927001953}', 0, 0, 0, NULL);
INSERT INTO public.jobs VALUES (7, 'join', NULL, NULL, NULL, NULL, 0, NULL, 1, NULL, NULL, 0, '7 join  echo $minutely_var_left $minutely_var_right >> join ', '{"id":7,"spec":{"exec":"echo $MINUTELY_VAR_left $MINUTELY_VAR_right >> join","name":"join","timezone":"UTC","after":["left","right"]},"revision":"fd35ac6b2a5d","created":1893441600.0,"aimed":1893441600.0,"is_follower":true,"flows_kept":1,"last_run":6}', 0, 0, 0, NULL);
INSERT INTO public.jobs VALUES (10, NULL, NULL, 'PUT /crontab', 1893506400, NULL, 0, NULL, 0, NULL, NULL, 0, '10   echo twin ', '{"id":10,"spec":{"exec":"echo twin","cron":"0 14 * * *","timezone":"UTC","cwd":"~"},"revision":"d9154f4c96a4","created":1893441600.0,"source":"PUT /crontab","said":["cron","exec","env"],"description":"At 14:00 every day","next":1893506400,"aimed":1893441600.0}', 0, 0, 0, NULL);
INSERT INTO public.jobs VALUES (8, NULL, NULL, 'PUT /crontab', NULL, NULL, 0, NULL, 0, NULL, NULL, 0, '8   echo backup with $password ', '{"id":8,"spec":{"exec":"echo backup with $PASSWORD","cron":"0 12 * * *","timezone":"UTC","env":{"PASSWORD":"hunter2-canary"},"cwd":"~","paused":true},"revision":"6e3662c69a79","created":1893441600.0,"source":"PUT /crontab","said":["cron","exec","env"],"description":"At 12:00 every day","aimed":1893441600.0}', 0, 1, 0, NULL);
INSERT INTO public.jobs VALUES (3, 'extract', NULL, NULL, 1893531600, 1893445200, 0, NULL, 1, NULL, NULL, 0, '3 extract  test -e mended && echo ''${setvalue(day=31)}'' ', '{"id":3,"spec":{"exec":"test -e mended && echo ''${setValue(day=31)}''","cron":"0 21 * * *","name":"extract","timezone":"UTC"},"revision":"73ba2928103e","created":1893441600.0,"description":"At 21:00 every day","next":1893531600.0,"last_due":1893445200,"aimed":1893441600.0,"is_followed":true,"flows_kept":1,"last_run":4,"recent":["failed"],"failing":1,"failed_at":1893445199.998655,"failed_flow":4}', 1, 0, 0, NULL);
INSERT INTO public.jobs VALUES (4, 'gate', NULL, NULL, 1893535200, 1893448800, 0, NULL, 1, NULL, NULL, 0, '4 gate  echo >> gate ', '{"id":4,"spec":{"exec":"echo >> gate","cron":"0 22 * * *","name":"gate","timezone":"UTC","after":["extract"]},"revision":"12711195db45","created":1893441600.0,"description":"At 22:00 every day","next":1893535200,"last_due":1893448800,"aimed":1893441600.0,"is_follower":true,"flows_kept":1,"last_run":7}', 0, 0, 0, NULL);
INSERT INTO public.jobs VALUES (11, 'retries', NULL, NULL, NULL, NULL, 0, NULL, 1, NULL, NULL, 0, '11 retries  test -e mended ', '{"id":11,"spec":{"exec":"test -e mended","cron":"@manual","name":"retries","timezone":"UTC","retries":1,"retry_delay":3600},"revision":"bab3cd10a104","created":1893456000.0,"description":"Only when asked","aimed":1893456000.0,"flows_kept":1,"last_run":8}', 0, 0, 0, NULL);
INSERT INTO public.jobs VALUES (12, 'alerts', NULL, NULL, NULL, NULL, 0, NULL, 1, NULL, NULL, 0, '12 alerts  test -e mended ', '{"id":12,"spec":{"exec":"test -e mended","cron":"@manual","name":"alerts","timezone":"UTC","notify":["RECEIVER_URL"]},"revision":"122dad5d184c","created":1893456000.0,"description":"Only when asked","aimed":1893456000.0,"flows_kept":1,"last_run":9,"recent":["failed"],"failing":1,"failed_at":1893455999.996713,"failed_flow":9,"troubles":{"firing":9,"failure":1893456000.0},"alerted":[1893456000.0]}', 1, 0, 0, NULL);
INSERT INTO public.meta VALUES (1, 2, '{"id":1,"uid":"e5f07e74abeb9294","time":1893456000.0,"counters":{"pruned":0,"bytes":776,"indexes":1,"write":31,"job":12,"edit":11,"run":9,"variable":5,"alert":1},"token":"old-token"}');
INSERT INTO public.outputs VALUES ('1.1', 1, '{"id":"1.1","run":1,"head":"YQBiCmtlcHQKJHtzZXRWYWx1ZShyb3dzPTIpfQo=","tail":"","size":29}', 138);
INSERT INTO public.outputs VALUES ('5.1', 5, '{"id":"5.1","run":5,"head":"JHtzZXRWYWx1ZShsZWZ0PTEpfQo=","tail":"","size":20}', 126);
INSERT INTO public.runs VALUES (1, 1, 1, 1, 'succeeded', 0, NULL, NULL, NULL, NULL, NULL, 1893441599.996518, '{"id":1,"job":1,"flow":1,"root":1,"trigger":"manual","due":1893441600.0,"zone":"UTC","name":"first","project":"shop","state":"succeeded","exit_code":0,"began":1893441600.0,"started":1893441599.995191,"ended":1893441599.996518,"node":"here","printed":29,"pieces":1,"shards":1,"home":"here","origin":"manual","is_open":true,"followers":[2],"inherited":{"who":1},"sets":{"rows":2}}', 1893441600, 'shop');
INSERT INTO public.runs VALUES (2, 2, 1, 1, 'queued', 0, 1893441600, '''g''/''here''/', 'g', NULL, NULL, NULL, '{"id":2,"job":2,"flow":1,"root":1,"trigger":"after","due":1893441600.0,"zone":"UTC","name":"step","state":"queued","cause":"slot","turn":1893441600.0,"group_name":"g","lane":"''g''/''here''/","shards":1,"pin":"here","home":"here","origin":"manual","is_open":true,"parents":[1],"inherited":{"who":1,"rows":2}}', NULL, NULL);
INSERT INTO public.runs VALUES (3, 1, 3, 1, 'waiting', 5, NULL, NULL, NULL, NULL, NULL, NULL, '{"id":3,"job":1,"flow":3,"root":1,"trigger":"manual","due":1893441600.0,"zone":"UTC","name":"first","cause":"turn","reason":"waits for the runs before it","hold":5,"origin":"manual","inherited":{"who":3}}', NULL, NULL);
INSERT INTO public.runs VALUES (5, 5, 5, 5, 'succeeded', 0, NULL, NULL, NULL, NULL, NULL, 1893445199.99876, '{"id":5,"job":5,"flow":5,"root":5,"trigger":"schedule","due":1893445200.0,"zone":"UTC","name":"left","project":"","state":"succeeded","exit_code":0,"began":1893445200.0,"started":1893445199.997709,"ended":1893445199.99876,"node":"here","printed":20,"pieces":1,"shards":1,"home":"here","is_open":true,"sets":{"left":4}}', 1893445200, '');
INSERT INTO public.runs VALUES (4, 3, 4, 3, 'failed', 0, NULL, NULL, NULL, NULL, NULL, 1893445199.998655, '{"id":4,"job":3,"flow":4,"root":3,"trigger":"schedule","due":1893445200.0,"zone":"UTC","name":"extract","project":"","state":"failed","cause":"exit","reason":"exit status 1","exit_code":1,"began":1893445200.0,"started":1893445199.997411,"ended":1893445199.998655,"node":"here","shards":1,"home":"here","is_open":true}', 1893445200, '');
INSERT INTO public.runs VALUES (6, 7, 6, 7, 'waiting', 6, NULL, NULL, NULL, NULL, NULL, NULL, '{"id":6,"job":7,"flow":6,"root":7,"trigger":"after","due":1893445200.0,"zone":"UTC","name":"join","cause":"join","reason":"waits for a success of right","hold":6,"heard":[5],"waits_for":[6],"inherited":{"left":5}}', NULL, NULL);
INSERT INTO public.runs VALUES (7, 4, 7, 4, 'waiting', 4, 1893535200, NULL, NULL, NULL, NULL, NULL, '{"id":7,"job":4,"flow":7,"root":4,"trigger":"schedule","due":1893448800,"zone":"UTC","name":"gate","cause":"gate","reason":"waits for a success of extract","hold":4,"turn":1893535200,"since":1893362400,"waits_for":[3]}', NULL, NULL);
INSERT INTO public.runs VALUES (8, 11, 8, 11, 'waiting', 2, 1893459599.998133, NULL, NULL, NULL, NULL, NULL, '{"id":8,"job":11,"flow":8,"root":11,"trigger":"manual","due":1893456000.0,"zone":"UTC","name":"retries","cause":"retry","reason":"waits 3600 s to try again","began":1893456000.0,"attempt":2,"attempts":[{"state":"failed","exit_code":1,"reason":"exit status 1","node":"here","started":1893455999.996396,"ended":1893455999.998133,"http_status":null}],"retried":1,"hold":2,"turn":1893459599.998133,"shards":1,"home":"here","origin":"manual","is_open":true}', 1893456000, NULL);
INSERT INTO public.runs VALUES (9, 12, 9, 12, 'failed', 0, NULL, NULL, NULL, NULL, NULL, 1893455999.996713, '{"id":9,"job":12,"flow":9,"root":12,"trigger":"manual","due":1893456000.0,"zone":"UTC","name":"alerts","project":"","state":"failed","cause":"exit","reason":"exit status 1","exit_code":1,"began":1893456000.0,"started":1893455999.995594,"ended":1893455999.996713,"node":"here","shards":1,"home":"here","origin":"manual","is_open":true}', 1893456000, '');
INSERT INTO public.servers VALUES ('here', '{"id":"here"}');
INSERT INTO public.sources VALUES ('PUT /crontab', '{"id":"PUT /crontab","jobs":[8,9,10]}');
INSERT INTO public.tallies VALUES (2103823, 'succeeded', 'shop', 1);
INSERT INTO public.tallies VALUES (2103827, 'failed', '', 1);
INSERT INTO public.tallies VALUES (0, 'lateness', '0.005', 2);
INSERT INTO public.tallies VALUES (0, 'lateness', 'sum', 0);
INSERT INTO public.tallies VALUES (0, 'state', 'succeeded', 2);
INSERT INTO public.tallies VALUES (2103827, 'succeeded', '', 1);
INSERT INTO public.tallies VALUES (0, 'flow', 'succeeded', 1);
INSERT INTO public.tallies VALUES (2103827, 'flow', 'succeeded', 1);
INSERT INTO public.tallies VALUES (0, 'flow', 'failed', 1);
INSERT INTO public.tallies VALUES (2103827, 'flow', 'failed', 1);
INSERT INTO public.tallies VALUES (0, 'state', 'failed', 2);
INSERT INTO public.tallies VALUES (2103839, 'failed', '', 1);
INSERT INTO public.tallies VALUES (0, 'duration', '0.005', 4);
INSERT INTO public.tallies VALUES (0, 'duration', 'sum', 0.004740715026855469);
INSERT INTO public.variables VALUES (1, 1, 105, '{"id":1,"flow":1,"value":"early","weight":105}');
INSERT INTO public.variables VALUES (2, 1, 101, '{"id":2,"flow":1,"value":"2","weight":101}');
INSERT INTO public.variables VALUES (3, 3, 104, '{"id":3,"flow":3,"value":"late","weight":104}');
INSERT INTO public.variables VALUES (4, 5, 101, '{"id":4,"flow":5,"value":"1","weight":101}');
INSERT INTO public.variables VALUES (5, 6, 101, '{"id":5,"flow":6,"value":"1","weight":101}');
ALTER TABLE ONLY public.alerts
    ADD CONSTRAINT alerts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.edges
    ADD CONSTRAINT edges_pkey PRIMARY KEY (parent, child);
ALTER TABLE ONLY public.flows
    ADD CONSTRAINT flows_pkey PRIMARY KEY (id);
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
ALTER TABLE ONLY public.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (slot, kind, label);
ALTER TABLE ONLY public.variables
    ADD CONSTRAINT variables_pkey PRIMARY KEY (id);
CREATE INDEX alerts_turn ON public.alerts USING btree (turn);
CREATE INDEX edges_child ON public.edges USING btree (child);
CREATE INDEX flows_job ON public.flows USING btree (job, id);
CREATE INDEX flows_state ON public.flows USING btree (state, id);
CREATE INDEX jobs_at_boot ON public.jobs USING btree (at_boot) WHERE (at_boot = 1);
CREATE INDEX jobs_expires ON public.jobs USING btree (expires) WHERE (expires IS NOT NULL);
CREATE UNIQUE INDEX jobs_name ON public.jobs USING btree (name) WHERE (name IS NOT NULL);
CREATE INDEX jobs_next ON public.jobs USING btree (next, priority DESC, id) WHERE (next IS NOT NULL);
CREATE INDEX jobs_notable ON public.jobs USING btree (id) WHERE ((failing = 1) OR (paused = 1) OR (deleted IS NOT NULL));
CREATE INDEX jobs_project ON public.jobs USING btree (project) WHERE ((project IS NOT NULL) AND (deleted IS NULL));
CREATE INDEX jobs_repeating ON public.jobs USING btree (id) WHERE (is_once = 0);
CREATE INDEX jobs_source ON public.jobs USING btree (source) WHERE (source IS NOT NULL);
CREATE INDEX outputs_run ON public.outputs USING btree (run);
CREATE INDEX runs_active ON public.runs USING btree (root, hold, id) WHERE (ended IS NULL);
CREATE INDEX runs_ended ON public.runs USING btree (ended) WHERE (ended IS NOT NULL);
CREATE INDEX runs_flow ON public.runs USING btree (flow, job);
CREATE INDEX runs_job ON public.runs USING btree (job, id);
CREATE INDEX runs_owner ON public.runs USING btree (owner, group_name) WHERE (owner IS NOT NULL);
CREATE INDEX runs_queue ON public.runs USING btree (lane, turn, id) WHERE (lane IS NOT NULL);
CREATE INDEX runs_state ON public.runs USING btree (state, id);
CREATE INDEX runs_steps ON public.runs USING btree (job) WHERE ((ended IS NULL) AND (job <> root));
CREATE INDEX runs_timer ON public.runs USING btree (state, turn) WHERE ((state = 'waiting'::text) AND (turn IS NOT NULL));
CREATE INDEX variables_flow ON public.variables USING btree (flow);
