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
CREATE TABLE public.actions (
    id bigint NOT NULL,
    incident_id bigint NOT NULL,
    lane text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    topic text NOT NULL,
    state text NOT NULL,
    created_at double precision NOT NULL,
    due_at double precision NOT NULL,
    finished_at double precision,
    claims integer DEFAULT 0 NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    failing_since double precision,
    result text NOT NULL,
    folded_into bigint,
    action bytea NOT NULL
);
CREATE SEQUENCE public.actions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.actions_id_seq OWNED BY public.actions.id;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.budgets (
    slo text NOT NULL COLLATE pg_catalog."C",
    state bytea NOT NULL
);
CREATE TABLE public.drill_runs (
    id bigint NOT NULL,
    drill text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL,
    started_at double precision NOT NULL,
    ended_at double precision,
    leased_until double precision NOT NULL,
    claims integer NOT NULL,
    run bytea NOT NULL
);
CREATE SEQUENCE public.drill_runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.drill_runs_id_seq OWNED BY public.drill_runs.id;
CREATE TABLE public.drill_standings (
    drill text NOT NULL COLLATE pg_catalog."C",
    known_since double precision NOT NULL,
    proven_at double precision,
    failures integer NOT NULL
);
CREATE TABLE public.exclusions (
    id bigint NOT NULL,
    slo text NOT NULL COLLATE pg_catalog."C",
    starts_at double precision NOT NULL,
    ends_at double precision NOT NULL,
    reason text NOT NULL,
    author text NOT NULL,
    made_at double precision NOT NULL,
    withdrawn_at double precision,
    withdrawn_by text
);
CREATE SEQUENCE public.exclusions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.exclusions_id_seq OWNED BY public.exclusions.id;
CREATE TABLE public.faults (
    incident_id bigint NOT NULL,
    number integer NOT NULL,
    node text NOT NULL COLLATE pg_catalog."C",
    pool text NOT NULL,
    domain text NOT NULL,
    gpus integer NOT NULL,
    runbook text NOT NULL,
    cause text NOT NULL,
    kills_jobs boolean NOT NULL,
    started_at double precision NOT NULL,
    detected_at double precision NOT NULL,
    ended_at double precision
);
CREATE TABLE public.freezes (
    id bigint NOT NULL,
    scope text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    cause text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL,
    author text NOT NULL,
    started_at double precision NOT NULL,
    expires_at double precision,
    ended_at double precision,
    ended_by text DEFAULT ''::text NOT NULL,
    end_reason text DEFAULT ''::text NOT NULL
);
CREATE SEQUENCE public.freezes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.freezes_id_seq OWNED BY public.freezes.id;
CREATE TABLE public.incidents (
    id bigint NOT NULL,
    latest_of text COLLATE pg_catalog."C",
    kind text NOT NULL,
    subject text NOT NULL COLLATE pg_catalog."C",
    severity text NOT NULL,
    runbook text NOT NULL,
    opened_at double precision NOT NULL,
    closed_at double precision,
    due_at double precision,
    live boolean NOT NULL,
    attention boolean NOT NULL,
    drill boolean NOT NULL,
    phase text,
    urgency integer NOT NULL,
    group_id bigint,
    state bytea NOT NULL,
    CONSTRAINT open_incident_is_latest CHECK (((closed_at IS NOT NULL) OR (latest_of IS NOT NULL)))
);
CREATE SEQUENCE public.incidents_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.incidents_id_seq OWNED BY public.incidents.id;
CREATE TABLE public.inventory (
    uid text NOT NULL COLLATE pg_catalog."C",
    node text NOT NULL COLLATE pg_catalog."C",
    pool text NOT NULL,
    gpus integer NOT NULL,
    first_seen_at double precision NOT NULL,
    gone_at double precision
);
CREATE TABLE public.job_runs (
    id bigint NOT NULL,
    job text NOT NULL COLLATE pg_catalog."C",
    pool text NOT NULL COLLATE pg_catalog."C",
    gpus integer NOT NULL,
    ended_at double precision NOT NULL,
    final boolean NOT NULL,
    cause text NOT NULL COLLATE pg_catalog."C",
    fault text NOT NULL COLLATE pg_catalog."C",
    incident_id bigint,
    settle_at double precision,
    queue double precision NOT NULL,
    productive double precision NOT NULL,
    restart double precision NOT NULL,
    checkpoint double precision NOT NULL,
    lost double precision NOT NULL,
    other double precision NOT NULL,
    cost double precision NOT NULL,
    reported double precision,
    measured double precision,
    useful double precision
);
CREATE SEQUENCE public.job_runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.job_runs_id_seq OWNED BY public.job_runs.id;
CREATE TABLE public.job_states (
    id bigint NOT NULL,
    nodes text NOT NULL,
    state bytea NOT NULL
);
CREATE TABLE public.ledgers (
    id bigint NOT NULL,
    slo text NOT NULL COLLATE pg_catalog."C",
    definition text NOT NULL COLLATE pg_catalog."C",
    synced_from double precision NOT NULL,
    synced_until double precision NOT NULL,
    compacted_until double precision NOT NULL,
    version integer NOT NULL
);
CREATE SEQUENCE public.ledgers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.ledgers_id_seq OWNED BY public.ledgers.id;
CREATE TABLE public.outages (
    incident_id bigint NOT NULL,
    number integer NOT NULL,
    node text NOT NULL COLLATE pg_catalog."C",
    pool text NOT NULL,
    gpus integer NOT NULL,
    cause text NOT NULL,
    drill boolean NOT NULL,
    dry_run boolean NOT NULL,
    fault_at double precision NOT NULL,
    detected_at double precision NOT NULL,
    admitted_at double precision NOT NULL,
    started_at double precision,
    evicted_at double precision,
    drained_at double precision,
    repaired_at double precision,
    ended_at double precision,
    overruled_by text NOT NULL
);
CREATE TABLE public.placements (
    fingerprint text NOT NULL COLLATE pg_catalog."C",
    node text NOT NULL,
    at double precision NOT NULL
);
CREATE TABLE public.registers (
    name text NOT NULL COLLATE pg_catalog."C",
    value bytea NOT NULL
);
CREATE TABLE public.tallies (
    ledger_id bigint NOT NULL,
    starts_at double precision NOT NULL,
    ends_at double precision NOT NULL,
    good double precision NOT NULL,
    total double precision NOT NULL
);
CREATE TABLE public.threads (
    incident_id bigint NOT NULL,
    lane text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    attempted_at double precision,
    doubtful boolean NOT NULL,
    closed boolean NOT NULL,
    ref text,
    url text
);
CREATE TABLE public.ticks (
    job text NOT NULL COLLATE pg_catalog."C",
    at double precision NOT NULL
);
CREATE TABLE public.timeline (
    id bigint NOT NULL,
    incident_id bigint,
    at double precision NOT NULL,
    actor text NOT NULL,
    kind text NOT NULL,
    text text NOT NULL
);
CREATE SEQUENCE public.timeline_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.timeline_id_seq OWNED BY public.timeline.id;
CREATE TABLE public.waivers (
    id bigint NOT NULL,
    scope text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    reason text NOT NULL,
    author text NOT NULL,
    granted_at double precision NOT NULL,
    expires_at double precision NOT NULL,
    last_freeze bigint NOT NULL,
    revoked_at double precision,
    revoked_by text DEFAULT ''::text NOT NULL
);
CREATE SEQUENCE public.waivers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.waivers_id_seq OWNED BY public.waivers.id;
ALTER TABLE ONLY public.actions ALTER COLUMN id SET DEFAULT nextval('public.actions_id_seq'::regclass);
ALTER TABLE ONLY public.drill_runs ALTER COLUMN id SET DEFAULT nextval('public.drill_runs_id_seq'::regclass);
ALTER TABLE ONLY public.exclusions ALTER COLUMN id SET DEFAULT nextval('public.exclusions_id_seq'::regclass);
ALTER TABLE ONLY public.freezes ALTER COLUMN id SET DEFAULT nextval('public.freezes_id_seq'::regclass);
ALTER TABLE ONLY public.incidents ALTER COLUMN id SET DEFAULT nextval('public.incidents_id_seq'::regclass);
ALTER TABLE ONLY public.job_runs ALTER COLUMN id SET DEFAULT nextval('public.job_runs_id_seq'::regclass);
ALTER TABLE ONLY public.ledgers ALTER COLUMN id SET DEFAULT nextval('public.ledgers_id_seq'::regclass);
ALTER TABLE ONLY public.timeline ALTER COLUMN id SET DEFAULT nextval('public.timeline_id_seq'::regclass);
ALTER TABLE ONLY public.waivers ALTER COLUMN id SET DEFAULT nextval('public.waivers_id_seq'::regclass);
INSERT INTO public.actions VALUES (1, 1, 'node', 'cordon', '', 'done', 1799408320.2239742, 1799408320.9403043, 1799408320.9403043, 1, 0, NULL, '', NULL, '{"kind":"cordon","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected"}');
INSERT INTO public.actions VALUES (3, 3, 'node', 'cordon', '', 'done', 1799408320.2239742, 1799408320.9403043, 1799408320.9403043, 1, 0, NULL, '', NULL, '{"kind":"cordon","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat"}');
INSERT INTO public.actions VALUES (2, 2, 'node', 'cordon', '', 'done', 1799408320.2239742, 1799408320.9403043, 1799408320.9403043, 1, 0, NULL, '', NULL, '{"kind":"cordon","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat"}');
INSERT INTO public.actions VALUES (4, 4, 'node', 'cordon', '', 'done', 1799408320.642354, 1799408321.127115, 1799408321.127115, 1, 0, NULL, '', NULL, '{"kind":"cordon","reason":"Held out by admin: a new cable is on order"}');
INSERT INTO public.actions VALUES (5, 5, 'node', 'cordon', '', 'done', 1799408320.642354, 1799408321.127115, 1799408321.127115, 1, 0, NULL, '', NULL, '{"kind":"cordon","reason":"Held out by admin: firmware update"}');
INSERT INTO public.actions VALUES (6, 1, 'drain', 'drain', '3', 'done', 1799408321.0030756, 1799408321.426899, 1799408321.426899, 1, 0, NULL, 'no job is left on the node', NULL, '{"kind":"drain","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","topic":"3"}');
INSERT INTO public.actions VALUES (12, 3, 'drain', 'drain', '3', 'done', 1799408321.0030756, 1799408321.426899, 1799408321.426899, 1, 0, NULL, 'no job is left on the node', NULL, '{"kind":"drain","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","topic":"3"}');
INSERT INTO public.actions VALUES (9, 2, 'drain', 'drain', '3', 'pending', 1799408321.0030756, 1799408351.7049956, NULL, 1, 0, NULL, 'waiting for 1 workloads', NULL, '{"kind":"drain","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","topic":"3"}');
INSERT INTO public.actions VALUES (11, 3, 'to/oncall', 'page', 'page', 'done', 1799408321.0030756, 1799408321.9475353, 1799408321.9475353, 1, 0, NULL, '', NULL, '{"kind":"page","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","destination":"oncall","topic":"page","family":"GpuThermalHeadroomCritical"}');
INSERT INTO public.actions VALUES (13, 3, 'to/tickets', 'ticket', 'ticket', 'done', 1799408321.0030756, 1799408322.1817114, 1799408322.1817114, 1, 0, NULL, 'http://127.0.0.1:31598/browse/OPS-1', NULL, '{"kind":"ticket","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","destination":"tickets","topic":"ticket","family":"GpuThermalHeadroomCritical"}');
INSERT INTO public.actions VALUES (10, 2, 'to/tickets', 'ticket', 'ticket', 'done', 1799408321.0030756, 1799408322.1817114, 1799408322.1817114, 1, 0, NULL, 'http://127.0.0.1:31598/browse/OPS-2', NULL, '{"kind":"ticket","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","destination":"tickets","topic":"ticket","family":"GpuThermalHeadroomCritical"}');
INSERT INTO public.actions VALUES (8, 2, 'to/oncall', 'page', 'page', 'done', 1799408321.0030756, 1799408322.1982353, 1799408322.1982353, 1, 0, NULL, '', NULL, '{"kind":"page","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","destination":"oncall","topic":"page","family":"GpuThermalHeadroomCritical"}');
INSERT INTO public.actions VALUES (24, 8, 'node', 'cordon', '', 'done', 1799408322.8663516, 1799408323.2066069, 1799408323.2066069, 1, 0, NULL, '', NULL, '{"kind":"cordon","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected"}');
INSERT INTO public.actions VALUES (23, 7, 'node', 'cordon', '', 'done', 1799408322.8663516, 1799408323.2066069, 1799408323.2066069, 1, 0, NULL, '', NULL, '{"kind":"cordon","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected"}');
INSERT INTO public.actions VALUES (22, 6, 'node', 'cordon', '', 'done', 1799408322.8663516, 1799408323.2066069, 1799408323.2066069, 1, 0, NULL, '', NULL, '{"kind":"cordon","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected"}');
INSERT INTO public.actions VALUES (20, 10, 'to/tickets', 'ticket', 'ticket', 'done', 1799408322.7693477, 1799408323.4401069, 1799408323.4401069, 1, 0, NULL, 'http://127.0.0.1:31598/browse/OPS-4', NULL, '{"kind":"ticket","reason":"DiskFillingUp: No runbook matches","destination":"tickets","topic":"ticket","family":"DiskFillingUp"}');
INSERT INTO public.actions VALUES (19, 9, 'to/oncall', 'page', 'page', 'done', 1799408322.7693477, 1799408323.5271523, 1799408323.5271523, 1, 0, NULL, '', NULL, '{"kind":"page","reason":"EtcdNoLeader: No runbook matches","destination":"oncall","topic":"page","family":"EtcdNoLeader"}');
INSERT INTO public.actions VALUES (32, 16, 'to/oncall', 'page', 'page', 'folded', 1799408323.3132412, 1799408323.3132412, 1799408323.6804626, 0, 0, NULL, 'listed in incident 20', 20, '{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}');
INSERT INTO public.actions VALUES (33, 15, 'to/oncall', 'page', 'page', 'folded', 1799408323.3132412, 1799408323.3132412, 1799408323.6804626, 0, 0, NULL, 'listed in incident 20', 20, '{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}');
INSERT INTO public.actions VALUES (34, 14, 'to/oncall', 'page', 'page', 'folded', 1799408323.3132412, 1799408323.3132412, 1799408323.6804626, 0, 0, NULL, 'listed in incident 20', 20, '{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}');
INSERT INTO public.actions VALUES (21, 11, 'to/oncall', 'page', 'page', 'done', 1799408322.803027, 1799408326.585579, 1799408326.585579, 2, 0, NULL, '', NULL, '{"kind":"page","reason":"Several nodes of rack-7 failed together. They share topology.kubernetes.io/rack=rack-7, so check its cooling, power and switch.","destination":"oncall","topic":"page","family":"group"}');
INSERT INTO public.actions VALUES (45, 26, 'to/oncall', 'page', 'page', 'pending', 1799408331.342008, 1799408332.3672953, NULL, 1, 1, 1799408331.6000051, 'PagerDuty answered 503 Service Unavailable: injected fault', NULL, '{"kind":"page","reason":"CoolantLeak: No runbook matches","destination":"oncall","topic":"page","family":"CoolantLeak"}');
INSERT INTO public.actions VALUES (47, 5, 'node', 'uncordon', '', 'running', 1799408331.5061448, 1799408341.6017828, NULL, 1, 0, NULL, '', NULL, '{"kind":"uncordon","reason":"Released by admin"}');
INSERT INTO public.actions VALUES (46, 25, 'to/tickets', 'ticket', 'ticket', 'pending', 1799408331.342008, 1799408332.4640574, NULL, 1, 1, 1799408331.6610758, 'Jira answered 503 Service Unavailable: injected fault', NULL, '{"kind":"ticket","reason":"CertificateExpiring: No runbook matches","destination":"tickets","topic":"ticket","family":"CertificateExpiring"}');
INSERT INTO public.actions VALUES (14, 2, 'to/oncall', 'page', 'page', 'skipped', 1799408321.750831, 1799408322.3160686, 1799408322.3160686, 1, 0, NULL, 'an update could wake someone again', NULL, '{"kind":"page","reason":"Waiting up to 11h59m for jobs. Evicting would stop Job default/pretrain (8 GPUs on 1 node): 8 GPUs in all","destination":"oncall","verb":"update","topic":"page"}');
INSERT INTO public.actions VALUES (7, 1, 'to/tickets', 'ticket', 'ticket', 'done', 1799408321.0030756, 1799408322.330429, 1799408322.330429, 1, 0, NULL, 'http://127.0.0.1:31598/browse/OPS-3', NULL, '{"kind":"ticket","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","destination":"tickets","topic":"ticket","family":"GpuXidFatal"}');
INSERT INTO public.actions VALUES (15, 2, 'to/tickets', 'ticket', 'ticket', 'done', 1799408321.750831, 1799408322.5544553, 1799408322.5544553, 1, 0, NULL, 'http://127.0.0.1:31598/browse/OPS-2', NULL, '{"kind":"ticket","reason":"Waiting up to 11h59m for jobs. Evicting would stop Job default/pretrain (8 GPUs on 1 node): 8 GPUs in all","destination":"tickets","verb":"update","topic":"ticket"}');
INSERT INTO public.actions VALUES (16, 3, 'health', 'verify', '4', 'pending', 1799408322.4599376, 1799408352.8508406, NULL, 1, 0, NULL, 'the health query returned no fresh data', NULL, '{"kind":"verify","reason":"Every alert has ended; checking the node''s health","topic":"4"}');
INSERT INTO public.actions VALUES (18, 1, 'to/tickets', 'ticket', 'ticket', 'done', 1799408322.4599376, 1799408322.8674579, 1799408322.8674579, 1, 0, NULL, 'http://127.0.0.1:31598/browse/OPS-3', NULL, '{"kind":"ticket","reason":"Approval needed. Return broken to service? It had a hardware fault.","destination":"tickets","topic":"ticket","family":"node"}');
INSERT INTO public.actions VALUES (17, 1, 'health', 'verify', '4', 'pending', 1799408322.4599376, 1799408353.060903, NULL, 1, 0, NULL, 'the health query returned no fresh data', NULL, '{"kind":"verify","reason":"Every alert has ended; checking the node''s health","topic":"4"}');
INSERT INTO public.actions VALUES (26, 6, 'drain', 'drain', '3', 'done', 1799408323.270534, 1799408323.7153943, 1799408323.7153943, 1, 0, NULL, 'no job is left on the node', NULL, '{"kind":"drain","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","topic":"3"}');
INSERT INTO public.actions VALUES (28, 7, 'drain', 'drain', '3', 'done', 1799408323.270534, 1799408323.7153943, 1799408323.7153943, 1, 0, NULL, 'no job is left on the node', NULL, '{"kind":"drain","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","topic":"3"}');
INSERT INTO public.actions VALUES (30, 8, 'drain', 'drain', '3', 'done', 1799408323.270534, 1799408323.7153943, 1799408323.7153943, 1, 0, NULL, 'no job is left on the node', NULL, '{"kind":"drain","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","topic":"3"}');
INSERT INTO public.actions VALUES (35, 13, 'to/oncall', 'page', 'page', 'folded', 1799408323.3132412, 1799408323.3132412, 1799408323.6804626, 0, 0, NULL, 'listed in incident 20', 20, '{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}');
INSERT INTO public.actions VALUES (36, 19, 'to/oncall', 'page', 'page', 'folded', 1799408323.3132412, 1799408323.3132412, 1799408323.6804626, 0, 0, NULL, 'listed in incident 20', 20, '{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}');
INSERT INTO public.actions VALUES (29, 7, 'to/tickets', 'ticket', 'ticket', 'done', 1799408323.270534, 1799408323.8895235, 1799408323.8895235, 1, 0, NULL, 'http://127.0.0.1:31598/browse/OPS-5', NULL, '{"kind":"ticket","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","destination":"tickets","topic":"ticket","family":"GpuXidFatal"}');
INSERT INTO public.actions VALUES (25, 12, 'to/oncall', 'page', 'page', 'done', 1799408322.9668875, 1799408324.0160885, 1799408324.0160885, 1, 0, NULL, '', NULL, '{"kind":"page","reason":"ErrorBudgetBurn: An error budget is burning fast","destination":"oncall","topic":"page","family":"ErrorBudgetBurn"}');
INSERT INTO public.actions VALUES (31, 8, 'to/tickets', 'ticket', 'ticket', 'done', 1799408323.270534, 1799408324.0944717, 1799408324.0944717, 1, 0, NULL, 'http://127.0.0.1:31598/browse/OPS-6', NULL, '{"kind":"ticket","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","destination":"tickets","topic":"ticket","family":"GpuXidFatal"}');
INSERT INTO public.actions VALUES (27, 6, 'to/tickets', 'ticket', 'ticket', 'done', 1799408323.270534, 1799408324.0944717, 1799408324.0944717, 1, 0, NULL, 'http://127.0.0.1:31598/browse/OPS-7', NULL, '{"kind":"ticket","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","destination":"tickets","topic":"ticket","family":"GpuXidFatal"}');
INSERT INTO public.actions VALUES (39, 20, 'to/oncall', 'page', 'page', 'done', 1799408323.6804626, 1799408327.8109007, 1799408327.8109007, 2, 0, NULL, '', NULL, '{"kind":"page","reason":"Alert storm: SwitchDown. Each has its own incident; they are listed here so that you are told once.","destination":"oncall","topic":"page","family":"storm"}');
INSERT INTO public.actions VALUES (48, 27, 'node', 'cordon', '', 'running', 1799408331.5282252, 1799408341.6017828, NULL, 1, 0, NULL, '', NULL, '{"kind":"cordon","reason":"Taken out by admin: suspect NIC"}');
INSERT INTO public.actions VALUES (37, 18, 'to/oncall', 'page', 'page', 'folded', 1799408323.3132412, 1799408323.3132412, 1799408323.6804626, 0, 0, NULL, 'listed in incident 20', 20, '{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}');
INSERT INTO public.actions VALUES (38, 17, 'to/oncall', 'page', 'page', 'folded', 1799408323.3132412, 1799408323.3132412, 1799408323.6804626, 0, 0, NULL, 'listed in incident 20', 20, '{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}');
INSERT INTO public.actions VALUES (40, 21, '', 'page', '', 'skipped', 1799408325.9272113, 1799408325.9272113, 1799408325.9272113, 0, 0, NULL, 'one page lists all the held cordons', NULL, '{"kind":"page","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","skipped":"one page lists all the held cordons"}');
INSERT INTO public.actions VALUES (41, 21, 'to/tickets', 'ticket', 'ticket', 'done', 1799408325.9272113, 1799408326.512434, 1799408326.512434, 1, 0, NULL, 'http://127.0.0.1:31598/browse/OPS-8', NULL, '{"kind":"ticket","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","destination":"tickets","topic":"ticket","family":"GpuThermalHeadroomCritical"}');
INSERT INTO public.actions VALUES (42, 22, 'to/oncall', 'page', 'page', 'done', 1799408325.994873, 1799408330.111779, 1799408330.111779, 2, 0, NULL, '', NULL, '{"kind":"page","reason":"Faulty nodes are still in service, because their cordons are held. Node actions are paused. They go ahead, the worst first, when there is room. Approving this incident cordons all that are held by then, past the guards.","destination":"oncall","topic":"page","family":"hold"}');
INSERT INTO public.actions VALUES (43, 23, 'to/tickets', 'ticket', 'ticket', 'failed', 1799408330.4081273, 1799408330.6727254, 1799408330.6727254, 1, 1, 1799408330.6727254, 'Jira answered 403 Forbidden: injected fault', NULL, '{"kind":"ticket","reason":"FanSlow: No runbook matches","destination":"tickets","topic":"ticket","family":"FanSlow"}');
INSERT INTO public.actions VALUES (44, 24, 'to/hook', 'notify', 'notify', 'done', 1799408330.7080886, 1799408331.0876732, 1799408331.0876732, 1, 0, NULL, '', NULL, '{"kind":"notify","reason":"Deliveries to tickets are failing. Jira answered 403 Forbidden: injected fault","destination":"hook","topic":"notify","family":"system"}');
INSERT INTO public.actions VALUES (49, 28, 'to/sample destination', 'verify', 'sample topic', 'skipped', 1799408331.958804, 1799408331.958804, 1799408331.958804, 0, 0, NULL, 'sample skipped', NULL, '{"kind":"verify","reason":"sample reason","skipped":"sample skipped","destination":"sample destination","verb":"update","topic":"sample topic","family":"sample family","include":["suspect_jobs"],"keep_open":true,"drill":"sample drill","scope":"sample scope"}');
INSERT INTO public.actions VALUES (50, 12, 'freeze', 'freeze', '', 'pending', 1799408331.958804, 1799408331.958804, NULL, 0, 0, NULL, '', NULL, '{"kind":"freeze","reason":"the budget is burning","scope":"burning"}');
INSERT INTO public.actions VALUES (51, 12, 'freeze', 'thaw', '', 'pending', 1799408331.958804, 1799408331.958804, NULL, 0, 0, NULL, '', NULL, '{"kind":"thaw","reason":"the burn has ended","scope":"recovered"}');
INSERT INTO public.actions VALUES (52, 12, 'to/hook', 'notify', 'notify', 'new', 1799408331.958804, 1799408331.958804, NULL, 0, 0, NULL, '', NULL, '{"kind":"notify","reason":"the budget is burning","destination":"hook","topic":"notify"}');
INSERT INTO public.actions VALUES (53, 4, 'node', 'disown', '', 'pending', 1799408331.958804, 1799408331.958804, NULL, 0, 0, NULL, '', NULL, '{"kind":"disown","reason":"stale labels"}');
INSERT INTO public.alembic_version VALUES ('0004');
INSERT INTO public.budgets VALUES ('burnwarden-cordon-fast', '{"objective":{"name":"burnwarden-cordon-fast","title":"Cordons within 5 seconds","scope":"burnwarden","owner":"reliability","kind":"reliability","consequence":"freeze","unit":"cordons","by_time":false,"target":0.99,"window":"28d","definition":"3b0b151e802cb7ae","in_flight":0,"grain":5.0},"reading":{"start":1796989085.0,"until":1799408285.0,"end":1799408285.0,"good":0.0,"total":0.0,"excluded_bad":0.0,"covered":0.0,"as_of":null},"good":0.0,"bad":0.0,"total":0.0,"pending":0.0,"spent":null,"coverage":0.0,"burn_rate":null,"exhausted_in":null,"state":"unknown","reason":"no data in its window","stale_at":0,"problem":"","ticket":false,"thaw_coverage":0.0,"edits":[],"checked_at":1799408325.2405524,"announced":[]}');
INSERT INTO public.budgets VALUES ('node-readiness', '{"objective":{"name":"node-readiness","title":"GPU nodes ready","scope":"cluster","owner":"reliability","kind":"reliability","consequence":"freeze","unit":"node-minutes","by_time":false,"target":0.99,"window":"28d","definition":"8a18f774a85e7727","in_flight":0,"grain":60.0},"reading":{"start":1796989080.0,"until":1799408280.0,"end":1799408280.0,"good":0.0,"total":0.0,"excluded_bad":0.0,"covered":0.0,"as_of":null},"good":0.0,"bad":0.0,"total":0.0,"pending":0.0,"spent":null,"coverage":0.0,"burn_rate":null,"exhausted_in":null,"state":"unknown","reason":"no data in its window","stale_at":0,"problem":"","ticket":false,"thaw_coverage":0,"edits":[],"checked_at":1799408325.540475,"announced":[]}');
INSERT INTO public.budgets VALUES ('fabric-health', '{"objective":{"name":"fabric-health","title":"Fabric free of errors","scope":"cluster","owner":"reliability","kind":"reliability","consequence":"freeze","unit":"link-minutes","by_time":false,"target":0.999,"window":"28d","definition":"53e81fbcc4aab99d","in_flight":0,"grain":60.0},"reading":{"start":1796989080.0,"until":1799408280.0,"end":1799408280.0,"good":0.0,"total":0.0,"excluded_bad":0.0,"covered":0.0,"as_of":null},"good":0.0,"bad":0.0,"total":0.0,"pending":0.0,"spent":null,"coverage":0.0,"burn_rate":null,"exhausted_in":null,"state":"unknown","reason":"no data in its window","stale_at":0,"problem":"","ticket":false,"thaw_coverage":0,"edits":[],"checked_at":1799408325.588725,"announced":[]}');
INSERT INTO public.budgets VALUES ('job-success', '{"objective":{"name":"job-success","title":"Jobs not ended by the platform","scope":"training-platform","owner":"reliability","kind":"reliability","consequence":"freeze","unit":"jobs","by_time":false,"target":0.99,"window":"28d","definition":"0f83910384bbc7fe","in_flight":0,"grain":5.0},"reading":{"start":1796989095.0,"until":1799408295.0,"end":1799408295.0,"good":0.0,"total":0.0,"excluded_bad":0.0,"covered":0.0,"as_of":null},"good":0.0,"bad":0.0,"total":0.0,"pending":0.0,"spent":null,"coverage":0.0,"burn_rate":null,"exhausted_in":null,"state":"unknown","reason":"no data in its window","stale_at":0,"problem":"","ticket":false,"thaw_coverage":0,"edits":[],"checked_at":1799408327.5988019,"announced":[]}');
INSERT INTO public.budgets VALUES ('checkpoint-success', '{"objective":{"name":"checkpoint-success","title":"Checkpoints that became durable","scope":"training-platform","owner":"reliability","kind":"reliability","consequence":"freeze","unit":"writes","by_time":false,"target":0.999,"window":"28d","definition":"b7b4740b78776261","in_flight":1800.0,"grain":5.0},"reading":{"start":1796989095.0,"until":1799408295.0,"end":1799408295.0,"good":0.0,"total":0.0,"excluded_bad":0.0,"covered":0.0,"as_of":null},"good":0.0,"bad":0.0,"total":0.0,"pending":0.0,"spent":null,"coverage":0.0,"burn_rate":null,"exhausted_in":null,"state":"unknown","reason":"no data in its window","stale_at":0,"problem":"","ticket":false,"thaw_coverage":0,"edits":[],"checked_at":1799408328.0222812,"announced":[]}');
INSERT INTO public.budgets VALUES ('burnwarden-loops', '{"objective":{"name":"burnwarden-loops","title":"Loops within half their interval","scope":"burnwarden","owner":"reliability","kind":"reliability","consequence":"page","unit":"runs","by_time":false,"target":0.99,"window":"28d","definition":"41b9ea3dd30ca5ba","in_flight":0,"grain":5.0},"reading":{"start":1796989095.0,"until":1799408295.0,"end":1799408295.0,"good":0.0,"total":0.0,"excluded_bad":0.0,"covered":0.0,"as_of":null},"good":0.0,"bad":0.0,"total":0.0,"pending":0.0,"spent":null,"coverage":0.0,"burn_rate":null,"exhausted_in":null,"state":"unknown","reason":"no data in its window","stale_at":0,"problem":"","ticket":false,"thaw_coverage":0,"edits":[],"checked_at":1799408328.0986216,"announced":[]}');
INSERT INTO public.budgets VALUES ('burnwarden-phases', '{"objective":{"name":"burnwarden-phases","title":"Phases within 250 ms","scope":"burnwarden","owner":"reliability","kind":"reliability","consequence":"ticket","unit":"phases","by_time":false,"target":0.95,"window":"28d","definition":"2baf626c4088bd7c","in_flight":0,"grain":5.0},"reading":{"start":1796989095.0,"until":1799408295.0,"end":1799408295.0,"good":0.0,"total":0.0,"excluded_bad":0.0,"covered":0.0,"as_of":null},"good":0.0,"bad":0.0,"total":0.0,"pending":0.0,"spent":null,"coverage":0.0,"burn_rate":null,"exhausted_in":null,"state":"unknown","reason":"no data in its window","stale_at":0,"problem":"","ticket":false,"thaw_coverage":0,"edits":[],"checked_at":1799408329.4379997,"announced":[]}');
INSERT INTO public.budgets VALUES ('gpu-allocatable', '{"objective":{"name":"gpu-allocatable","title":"GPUs in service","scope":"cluster","owner":"capacity","kind":"capacity","consequence":"page","unit":"GPU-minutes","by_time":false,"target":0.98,"window":"28d","definition":"43b7e1d56654c441","in_flight":0,"grain":60.0},"reading":{"start":1796989080.0,"until":1799408280.0,"end":1799408280.0,"good":0.0,"total":0.0,"excluded_bad":0.0,"covered":0.0,"as_of":null},"good":0.0,"bad":0.0,"total":0.0,"pending":0.0,"spent":null,"coverage":0.0,"burn_rate":null,"exhausted_in":null,"state":"unknown","reason":"no data in its window","stale_at":0,"problem":"","ticket":false,"thaw_coverage":0,"edits":[],"checked_at":1799408330.9967613,"announced":[]}');
INSERT INTO public.budgets VALUES ('sample name', '{"objective":{"name":"sample name","title":"sample title","scope":"sample scope","owner":"sample owner","kind":"sample kind","consequence":"sample consequence","unit":"sample unit","by_time":true,"target":0.1875,"window":"sample window","definition":"sample definition","in_flight":0.28125,"grain":0.15625},"reading":{"start":0.15625,"until":0.15625,"end":0.09375,"good":0.125,"total":0.15625,"excluded_bad":0.375,"covered":0.21875,"as_of":0.15625},"good":0.125,"bad":0.09375,"total":0.15625,"pending":0.21875,"spent":0.15625,"coverage":0.25,"burn_rate":0.28125,"exhausted_in":0.375,"state":"warning","reason":"sample reason","stale_at":1799407740.5,"problem":"sample problem","ticket":true,"thaw_coverage":0.40625,"edits":[{"at":0.0625,"text":"sample text"}],"checked_at":1799407742.5,"announced":["freeze"]}');
INSERT INTO public.drill_runs VALUES (1, 'capacity', '', 'skipped', 1799408319.4811792, 1799408319.4811792, 1799408349.5453362, 1, '{"drill":"capacity","kind":"capacity","by":"admin","label":"capacity-70873402c37e","state":"skipped","started_at":1799408319.4811792,"stopped_at":1799408319.4811792,"ended_at":1799408319.4811792,"reason":"there is no canary: no GPU node is labelled burnwarden/canary=true"}');
INSERT INTO public.drill_runs VALUES (2, 'sample drill', 'sample subject', 'skipped', 1799407742.5, 1799407740.5, 1799408331.958804, 1, '{"id":1002,"drill":"sample drill","kind":"gate","by":"sample by","label":"sample label","state":"skipped","subject":"sample subject","subject_label":"sample subject_label","started_at":1799407742.5,"deadline":0.25,"stopped_at":1799407742.5,"ended_at":1799407740.5,"reason":"sample reason","broken_hop":"sample broken_hop","mend":"sample mend","hops":[{"name":"sample name","allowed":0.21875,"state":"skipped","started_at":1799407742.5,"ended_at":1799407740.5,"detail":"sample detail","mend":"sample mend"}],"alert":{"sample alert":"sample alert"},"signals":[{"metric":"sample metric","labels":{"sample labels":"sample labels"},"first":0.15625,"then":0.125}],"expect":["ticket"],"destinations":["sample destinations"],"pages":true,"rule_labels":{"sample rule_labels":"sample rule_labels"},"rule_delay":0.3125,"incident":1008,"offsets":[0.21875],"dipped_to":0.28125}');
INSERT INTO public.drill_standings VALUES ('budget-burn', 1799408318.9449644, NULL, 0);
INSERT INTO public.drill_standings VALUES ('capacity', 1799408318.9449644, NULL, 0);
INSERT INTO public.drill_standings VALUES ('thermal-gate', 1799408318.9449644, NULL, 0);
INSERT INTO public.exclusions VALUES (1, 'burnwarden-cordon-fast', 1799401123.443, 1799404723.443, 'power test', 'admin', 1799408324.980518, NULL, NULL);
INSERT INTO public.faults VALUES (2, 1, 'draining', 'NVIDIA-H100-80GB-HBM3', '', 8, 'gpu-thermal', 'thermal', false, 1799408319.865, 1799408319.925976, NULL);
INSERT INTO public.faults VALUES (3, 1, 'soaking', 'NVIDIA-H100-80GB-HBM3', '', 8, 'gpu-thermal', 'thermal', false, 1799408319.865, 1799408319.925976, 1799408322.409);
INSERT INTO public.faults VALUES (1, 1, 'broken', 'NVIDIA-H100-80GB-HBM3', '', 8, 'xid-fallen-off-bus', 'xid', true, 1799408319.865, 1799408319.925976, 1799408322.409);
INSERT INTO public.faults VALUES (6, 1, 'rack-a', 'NVIDIA-H100-80GB-HBM3', 'rack-7', 8, 'xid-fallen-off-bus', 'xid', true, 1799408322.597, 1799408322.6387174, NULL);
INSERT INTO public.faults VALUES (7, 1, 'rack-b', 'NVIDIA-H100-80GB-HBM3', 'rack-7', 8, 'xid-fallen-off-bus', 'xid', true, 1799408322.597, 1799408322.6387174, NULL);
INSERT INTO public.faults VALUES (8, 1, 'rack-c', 'NVIDIA-H100-80GB-HBM3', 'rack-7', 8, 'xid-fallen-off-bus', 'xid', true, 1799408322.597, 1799408322.6387174, NULL);
INSERT INTO public.faults VALUES (21, 1, 'blocked', 'NVIDIA-H100-80GB-HBM3', '', 8, 'gpu-thermal', 'thermal', false, 1799408325.841, 1799408325.8575506, NULL);
INSERT INTO public.freezes VALUES (1, 'frozen', 'manual', 'quarter end', 'quarter end', 'admin', 1799408323.6865797, 1799451523.6865797, NULL, '', '');
INSERT INTO public.freezes VALUES (2, 'excepted', 'manual', 'quarter end', 'quarter end', 'admin', 1799408323.971209, 1799451523.971209, NULL, '', '');
INSERT INTO public.freezes VALUES (3, 'thawed', 'manual', 'quarter end', 'quarter end', 'admin', 1799408324.253122, 1799451524.253122, 1799408324.7311952, 'admin', 'quarter closed');
INSERT INTO public.incidents VALUES (9, 'alert/245463f5b7598a8e', 'alert', 'EtcdNoLeader', 'critical', 'default-page', 1799408322.7693477, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"alert/245463f5b7598a8e","kind":"alert","subject":"EtcdNoLeader","title":"EtcdNoLeader","severity":"critical","runbook":"default-page","opened_at":1799408322.7693477,"alerts":{"245463f5b7598a8e":{"labels":{"alertname":"EtcdNoLeader","severity":"critical"},"runbook":"default-page","starts_at":1799408322.695,"since":1799408322.7693477,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408322.7693477,"alertmanager","alert","EtcdNoLeader fired; runbook default-page"]]}');
INSERT INTO public.incidents VALUES (10, 'alert/b8db5e48e195003a', 'alert', 'DiskFillingUp', 'warning', 'default-ticket', 1799408322.7693477, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"alert/b8db5e48e195003a","kind":"alert","subject":"DiskFillingUp","title":"DiskFillingUp","severity":"warning","runbook":"default-ticket","opened_at":1799408322.7693477,"alerts":{"b8db5e48e195003a":{"labels":{"alertname":"DiskFillingUp","severity":"warning"},"runbook":"default-ticket","starts_at":1799408322.695,"since":1799408322.7693477,"url":"http://prometheus.invalid/graph"}},"steps":["default-ticket:ticket:1"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"opening":[[1799408322.7693477,"alertmanager","alert","DiskFillingUp fired; runbook default-ticket"]]}');
INSERT INTO public.incidents VALUES (5, 'node/releasing', 'node', 'releasing', 'info', '', 1799408320.3468618, NULL, NULL, true, false, false, 'releasing', 100, NULL, '{"key":"node/releasing","kind":"node","subject":"releasing","title":"releasing: Held out by admin: firmware update","opened_at":1799408320.3468618,"node":{"uid":"b1a821d9-e136-4274-bbd7-729adab3f63e","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","rounds":1},"cordon":{"phase":"releasing","since":1799408331.5061448,"reason":"Held out by admin: firmware update","cause":"manual","ordered_by":"admin","released_by":"admin","attended_at":1799408331.5061448,"asked_at":1799408320.3468618,"was_out":true,"outage":{"number":1,"cause":"manual","fault_at":1799408320.642354,"detected_at":1799408320.642354,"admitted_at":1799408320.642354,"started_at":1799408321.1629324}},"opening":[[1799408320.3468618,"admin","held","Held out: firmware update"]]}');
INSERT INTO public.incidents VALUES (11, 'group/rack-7', 'group', 'rack-7', 'critical', '', 1799408322.803027, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"group/rack-7","kind":"group","subject":"rack-7","title":"Several nodes of rack-7 failed together","detail":"They share topology.kubernetes.io/rack=rack-7, so check its cooling, power and switch.","severity":"critical","opened_at":1799408322.803027,"steps":["report:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"members":3,"tallied_at":1799408323.40172,"grew_at":1799408322.803027,"opening":[[1799408322.803027,"burnwarden","reported","Several nodes of rack-7 failed together. They share topology.kubernetes.io/rack=rack-7, so check its cooling, power and switch."]]}');
INSERT INTO public.incidents VALUES (20, 'storm@oncall/page/1799408323.508/SwitchDown', 'storm', 'SwitchDown', 'critical', '', 1799408323.6804626, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"storm@oncall/page/1799408323.508/SwitchDown","kind":"storm","subject":"SwitchDown","title":"Alert storm: SwitchDown","detail":"Each has its own incident; they are listed here so that you are told once.","severity":"critical","opened_at":1799408323.6804626,"steps":["report:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"members":7,"tallied_at":1799408325.4188592,"opening":[[1799408323.6804626,"burnwarden","reported","Alert storm: SwitchDown. Each has its own incident; they are listed here so that you are told once."]]}');
INSERT INTO public.incidents VALUES (24, 'system/destination/tickets', 'system', 'destination/tickets', 'critical', '', 1799408330.7080886, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"system/destination/tickets","kind":"system","subject":"destination/tickets","title":"Deliveries to tickets are failing","detail":"Jira answered 403 Forbidden: injected fault","severity":"critical","opened_at":1799408330.7080886,"steps":["report:notify:1"],"threads":[{"destination":"hook","channel":"notify","topic":"notify"}],"opening":[[1799408330.7080886,"burnwarden","reported","Deliveries to tickets are failing. Jira answered 403 Forbidden: injected fault"]]}');
INSERT INTO public.incidents VALUES (25, 'alert/a7e9aa4f5044d008', 'alert', 'CertificateExpiring', 'warning', 'default-ticket', 1799408331.342008, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"alert/a7e9aa4f5044d008","kind":"alert","subject":"CertificateExpiring","title":"CertificateExpiring","severity":"warning","runbook":"default-ticket","opened_at":1799408331.342008,"alerts":{"a7e9aa4f5044d008":{"labels":{"alertname":"CertificateExpiring","severity":"warning"},"runbook":"default-ticket","starts_at":1799408331.331,"since":1799408331.342008,"url":"http://prometheus.invalid/graph"}},"steps":["default-ticket:ticket:1"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"opening":[[1799408331.342008,"alertmanager","alert","CertificateExpiring fired; runbook default-ticket"]]}');
INSERT INTO public.incidents VALUES (26, 'alert/ea7b2e703a706b2b', 'alert', 'CoolantLeak', 'critical', 'default-page', 1799408331.342008, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"alert/ea7b2e703a706b2b","kind":"alert","subject":"CoolantLeak","title":"CoolantLeak","severity":"critical","runbook":"default-page","opened_at":1799408331.342008,"alerts":{"ea7b2e703a706b2b":{"labels":{"alertname":"CoolantLeak","severity":"critical"},"runbook":"default-page","starts_at":1799408331.331,"since":1799408331.342008,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408331.342008,"alertmanager","alert","CoolantLeak fired; runbook default-page"]]}');
INSERT INTO public.incidents VALUES (13, 'alert/7bae7fd14bf246ed', 'alert', 'SwitchDown', 'critical', 'default-page', 1799408323.3132412, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"alert/7bae7fd14bf246ed","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408323.3132412,"alerts":{"7bae7fd14bf246ed":{"labels":{"alertname":"SwitchDown","switch":"3","severity":"critical"},"runbook":"default-page","starts_at":1799408323.22,"since":1799408323.3132412,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408323.3132412,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}');
INSERT INTO public.incidents VALUES (14, 'alert/7bb07fd14bf2c9c4', 'alert', 'SwitchDown', 'critical', 'default-page', 1799408323.3132412, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"alert/7bb07fd14bf2c9c4","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408323.3132412,"alerts":{"7bb07fd14bf2c9c4":{"labels":{"alertname":"SwitchDown","switch":"2","severity":"critical"},"runbook":"default-page","starts_at":1799408323.22,"since":1799408323.3132412,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408323.3132412,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}');
INSERT INTO public.incidents VALUES (15, 'alert/7bb47fd14bf6b29b', 'alert', 'SwitchDown', 'critical', 'default-page', 1799408323.3132412, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"alert/7bb47fd14bf6b29b","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408323.3132412,"alerts":{"7bb47fd14bf6b29b":{"labels":{"alertname":"SwitchDown","switch":"1","severity":"critical"},"runbook":"default-page","starts_at":1799408323.22,"since":1799408323.3132412,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408323.3132412,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}');
INSERT INTO public.incidents VALUES (16, 'alert/7bb87fd14bfa9b72', 'alert', 'SwitchDown', 'critical', 'default-page', 1799408323.3132412, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"alert/7bb87fd14bfa9b72","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408323.3132412,"alerts":{"7bb87fd14bfa9b72":{"labels":{"alertname":"SwitchDown","switch":"0","severity":"critical"},"runbook":"default-page","starts_at":1799408323.22,"since":1799408323.3132412,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408323.3132412,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}');
INSERT INTO public.incidents VALUES (17, 'alert/7bbe7fd14bff0720', 'alert', 'SwitchDown', 'critical', 'default-page', 1799408323.3132412, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"alert/7bbe7fd14bff0720","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408323.3132412,"alerts":{"7bbe7fd14bff0720":{"labels":{"alertname":"SwitchDown","switch":"6","severity":"critical"},"runbook":"default-page","starts_at":1799408323.22,"since":1799408323.3132412,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408323.3132412,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}');
INSERT INTO public.incidents VALUES (18, 'alert/7bc27fd14c02eff7', 'alert', 'SwitchDown', 'critical', 'default-page', 1799408323.3132412, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"alert/7bc27fd14c02eff7","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408323.3132412,"alerts":{"7bc27fd14c02eff7":{"labels":{"alertname":"SwitchDown","switch":"5","severity":"critical"},"runbook":"default-page","starts_at":1799408323.22,"since":1799408323.3132412,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408323.3132412,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}');
INSERT INTO public.incidents VALUES (19, 'alert/7bc67fd14c06d8ce', 'alert', 'SwitchDown', 'critical', 'default-page', 1799408323.3132412, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"alert/7bc67fd14c06d8ce","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408323.3132412,"alerts":{"7bc67fd14c06d8ce":{"labels":{"alertname":"SwitchDown","switch":"4","severity":"critical"},"runbook":"default-page","starts_at":1799408323.22,"since":1799408323.3132412,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408323.3132412,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}');
INSERT INTO public.incidents VALUES (27, 'node/cordoning', 'node', 'cordoning', 'info', '', 1799408331.3775737, NULL, NULL, true, false, false, 'cordoning', 100, NULL, '{"key":"node/cordoning","kind":"node","subject":"cordoning","title":"cordoning: Taken out by admin: suspect NIC","opened_at":1799408331.3775737,"node":{"uid":"7c74c902-0ba4-4d17-b84d-8e2cab6d6c3c","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","rounds":1},"cordon":{"phase":"cordoning","since":1799408331.5282252,"reason":"Taken out by admin: suspect NIC","cause":"manual","ordered_by":"admin","attended_at":1799408331.3775737,"asked_at":1799408331.3775737,"outage":{"number":1,"cause":"manual","fault_at":1799408331.5282252,"detected_at":1799408331.5282252,"admitted_at":1799408331.5282252}},"opening":[[1799408331.3775737,"admin","cordoned","Taken out: suspect NIC"]]}');
INSERT INTO public.incidents VALUES (12, 'slo/job-success', 'slo', 'job-success', 'critical', 'budget-burn-fast', 1799408322.9668875, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"slo/job-success","kind":"slo","subject":"job-success","title":"ErrorBudgetBurn on job-success","severity":"critical","runbook":"budget-burn-fast","opened_at":1799408322.9668875,"alerts":{"0c7a97c4e30ec239":{"labels":{"alertname":"ErrorBudgetBurn","slo":"job-success","severity":"critical"},"runbook":"budget-burn-fast","starts_at":1799408322.875,"since":1799408322.9668875,"url":"http://prometheus.invalid/graph"}},"steps":["budget-burn-fast:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page","causes":["budget-burn-fast:page:1"]}],"frozen":["burning"],"opening":[[1799408322.9668875,"alertmanager","alert","ErrorBudgetBurn fired; runbook budget-burn-fast"]]}');
INSERT INTO public.incidents VALUES (1, 'node/broken', 'node', 'broken', 'critical', 'xid-fallen-off-bus', 1799408319.925976, NULL, 1799494721.0030756, true, true, false, 'out', 14, NULL, '{"key":"node/broken","kind":"node","subject":"broken","title":"GpuXidFatal on broken","severity":"critical","runbook":"xid-fallen-off-bus","opened_at":1799408319.925976,"due_at":1799494721.0030756,"alerts":{"81bb0e3362c8b148":{"labels":{"alertname":"GpuXidFatal","Hostname":"broken","xid":"79","severity":"critical"},"runbook":"xid-fallen-off-bus","starts_at":1799408319.865,"since":1799408319.925976,"ends_at":1799408322.409,"ended_at":1799408322.4599376,"url":"http://prometheus.invalid/graph"}},"steps":["xid-fallen-off-bus:cordon:1","xid-fallen-off-bus:drain:1","xid-fallen-off-bus:ticket:1"],"asks":{"release":"Return broken to service? It had a hardware fault."},"waits":["fresh, healthy data (the health query returned no fresh data)"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"db2d3b5b-c19b-46b9-a30e-dd133a185f9b","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","strikes":[{"at":1799408319.925976,"cause":"xid","detail":"GpuXidFatal (xid 79)"}],"struck":true,"rounds":4},"cordon":{"phase":"out","since":1799408321.0030756,"reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","cause":"xid","kills_jobs":true,"runbooks":["xid-fallen-off-bus"],"attended_at":1799408321.0030756,"asked_at":1799408319.925976,"was_out":true,"outage":{"number":2,"cause":"xid","fault_at":1799408319.865,"detected_at":1799408319.925976,"admitted_at":1799408320.2239742,"started_at":1799408321.0030756,"drained_at":1799408321.4793854},"drain":{"round":3,"evict":true,"deadline":1799451521.0030756,"inspected":true,"done":true},"evidence":{"round":4,"since":1799408322.4599376,"soak":1800.0,"checking":true,"checked_at":1799408323.120521,"detail":"the health query returned no fresh data"}},"opening":[[1799408319.925976,"alertmanager","alert","GpuXidFatal (xid 79) fired; runbook xid-fallen-off-bus"]]}');
INSERT INTO public.incidents VALUES (3, 'node/soaking', 'node', 'soaking', 'critical', 'gpu-thermal', 1799408319.925976, NULL, 1799494721.0030756, true, false, false, 'out', 4, NULL, '{"key":"node/soaking","kind":"node","subject":"soaking","title":"GpuThermalHeadroomCritical on soaking","severity":"critical","runbook":"gpu-thermal","opened_at":1799408319.925976,"due_at":1799494721.0030756,"alerts":{"7a500bdd09f66a95":{"labels":{"alertname":"GpuThermalHeadroomCritical","Hostname":"soaking","gpu":"3","severity":"critical"},"runbook":"gpu-thermal","starts_at":1799408319.865,"since":1799408319.925976,"ends_at":1799408322.409,"ended_at":1799408322.4599376,"url":"http://prometheus.invalid/graph"}},"steps":["gpu-thermal:cordon:1","gpu-thermal:page:1","gpu-thermal:drain:1","gpu-thermal:ticket:1"],"waits":["fresh, healthy data (the health query returned no fresh data)"],"threads":[{"destination":"oncall","channel":"page","topic":"page","causes":["gpu-thermal:page:1"]},{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"40cbca2b-3b40-4f76-a620-4258b722b807","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","strikes":[{"at":1799408319.925976,"cause":"thermal","detail":"GpuThermalHeadroomCritical (gpu 3)"}],"struck":true,"rounds":4},"cordon":{"phase":"out","since":1799408321.0030756,"reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","cause":"thermal","runbooks":["gpu-thermal"],"attended_at":1799408321.0030756,"asked_at":1799408319.925976,"was_out":true,"outage":{"number":2,"cause":"thermal","fault_at":1799408319.865,"detected_at":1799408319.925976,"admitted_at":1799408320.2239742,"started_at":1799408321.0030756,"drained_at":1799408321.4793854},"drain":{"round":3,"deadline":1799451521.0030756,"inspected":true,"done":true},"evidence":{"round":4,"since":1799408322.4599376,"soak":1800.0,"checking":true,"checked_at":1799408322.8762598,"detail":"the health query returned no fresh data"}},"opening":[[1799408319.925976,"alertmanager","alert","GpuThermalHeadroomCritical (gpu 3) fired; runbook gpu-thermal"]]}');
INSERT INTO public.incidents VALUES (4, 'node/held', 'node', 'held', 'info', '', 1799408320.1924849, NULL, 1800013121.1629324, true, false, false, 'out', 100, NULL, '{"key":"node/held","kind":"node","subject":"held","title":"held: Held out by admin: a new cable is on order","opened_at":1799408320.1924849,"due_at":1800013121.1629324,"waits":["admin to release it"],"node":{"uid":"c696845c-9aa8-42a8-9e4a-89e9c2c8582c","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","rounds":1},"cordon":{"phase":"out","since":1799408321.1629324,"reason":"Held out by admin: a new cable is on order","cause":"manual","ordered_by":"admin","kept_by":"admin","attended_at":1799408321.1629324,"asked_at":1799408320.1924849,"was_out":true,"outage":{"number":1,"cause":"manual","fault_at":1799408320.642354,"detected_at":1799408320.642354,"admitted_at":1799408320.642354,"started_at":1799408321.1629324}},"opening":[[1799408320.1924849,"admin","held","Held out: a new cable is on order"]]}');
INSERT INTO public.incidents VALUES (8, 'node/rack-c', 'node', 'rack-c', 'critical', 'xid-fallen-off-bus', 1799408322.6387174, NULL, 1799494723.270534, true, false, false, 'out', 14, 11, '{"key":"node/rack-c","kind":"node","subject":"rack-c","title":"GpuXidFatal on rack-c","severity":"critical","runbook":"xid-fallen-off-bus","opened_at":1799408322.6387174,"due_at":1799494723.270534,"alerts":{"5aaa965a63a8445a":{"labels":{"alertname":"GpuXidFatal","Hostname":"rack-c","xid":"79","severity":"critical"},"runbook":"xid-fallen-off-bus","starts_at":1799408322.597,"since":1799408322.6387174,"url":"http://prometheus.invalid/graph"}},"steps":["xid-fallen-off-bus:cordon:1","xid-fallen-off-bus:drain:1","xid-fallen-off-bus:ticket:1"],"waits":["its alerts to end"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"2e63b839-f30e-4f19-9603-be3892f7c1b0","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","domain":"rack-7","faults":[{"number":1,"runbook":"xid-fallen-off-bus","cause":"xid","kills_jobs":true,"started_at":1799408322.597,"detected_at":1799408322.6387174}],"rounds":3},"cordon":{"phase":"out","since":1799408323.270534,"reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","cause":"xid","kills_jobs":true,"runbooks":["xid-fallen-off-bus"],"attended_at":1799408323.270534,"asked_at":1799408322.6387174,"was_out":true,"outage":{"number":2,"cause":"xid","fault_at":1799408322.597,"detected_at":1799408322.6387174,"admitted_at":1799408322.8663516,"started_at":1799408323.270534,"drained_at":1799408323.767869},"drain":{"round":3,"evict":true,"deadline":1799451523.270534,"inspected":true,"done":true}},"group":11,"opening":[[1799408322.6387174,"alertmanager","alert","GpuXidFatal (xid 79) fired; runbook xid-fallen-off-bus"]]}');
INSERT INTO public.incidents VALUES (21, 'node/blocked', 'node', 'blocked', 'critical', 'gpu-thermal', 1799408325.8575506, NULL, NULL, true, true, false, 'held', 4, NULL, '{"key":"node/blocked","kind":"node","subject":"blocked","title":"GpuThermalHeadroomCritical on blocked","severity":"critical","runbook":"gpu-thermal","opened_at":1799408325.8575506,"alerts":{"4ab4dbc0cf0975cf":{"labels":{"alertname":"GpuThermalHeadroomCritical","Hostname":"blocked","gpu":"3","severity":"critical"},"runbook":"gpu-thermal","starts_at":1799408325.841,"since":1799408325.8575506,"url":"http://prometheus.invalid/graph"}},"steps":["gpu-thermal:cordon:1","gpu-thermal:page:1","gpu-thermal:ticket:1"],"asks":{"cordon":"Cordon blocked although node actions are paused?"},"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"7a8815dd-2522-41f1-9506-35d102ed0946","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","strikes":[{"at":1799408325.8575506,"cause":"thermal","detail":"GpuThermalHeadroomCritical (gpu 3)"}],"struck":true,"faults":[{"number":1,"runbook":"gpu-thermal","cause":"thermal","started_at":1799408325.841,"detected_at":1799408325.8575506}],"rounds":1},"cordon":{"phase":"held","since":1799408325.9272113,"reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","cause":"thermal","runbooks":["gpu-thermal"],"held_because":"node actions are paused","asked_at":1799408325.8575506},"opening":[[1799408325.8575506,"alertmanager","alert","GpuThermalHeadroomCritical (gpu 3) fired; runbook gpu-thermal"]]}');
INSERT INTO public.incidents VALUES (2, 'node/draining', 'node', 'draining', 'critical', 'gpu-thermal', 1799408319.925976, NULL, 1799451521.0030756, true, true, false, 'out', 4, NULL, '{"key":"node/draining","kind":"node","subject":"draining","title":"GpuThermalHeadroomCritical on draining","severity":"critical","runbook":"gpu-thermal","opened_at":1799408319.925976,"due_at":1799451521.0030756,"alerts":{"9523665db0798f4b":{"labels":{"alertname":"GpuThermalHeadroomCritical","Hostname":"draining","gpu":"3","severity":"critical"},"runbook":"gpu-thermal","starts_at":1799408319.865,"since":1799408319.925976,"url":"http://prometheus.invalid/graph"}},"steps":["gpu-thermal:cordon:1","gpu-thermal:page:1","gpu-thermal:drain:1","gpu-thermal:ticket:1"],"asks":{"evict":"Evict Job default/pretrain (8 GPUs on 1 node): 8 GPUs in all?"},"waits":["its alerts to end","1 workloads to end"],"threads":[{"destination":"oncall","channel":"page","topic":"page","causes":["gpu-thermal:page:1"]},{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"6d79a60c-c1dc-455e-b4fe-d13e7630abf9","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","strikes":[{"at":1799408319.925976,"cause":"thermal","detail":"GpuThermalHeadroomCritical (gpu 3)"}],"struck":true,"faults":[{"number":1,"runbook":"gpu-thermal","cause":"thermal","started_at":1799408319.865,"detected_at":1799408319.925976}],"rounds":3},"cordon":{"phase":"out","since":1799408321.0030756,"reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","cause":"thermal","runbooks":["gpu-thermal"],"attended_at":1799408321.0030756,"asked_at":1799408319.925976,"was_out":true,"outage":{"number":2,"cause":"thermal","fault_at":1799408319.865,"detected_at":1799408319.925976,"admitted_at":1799408320.2239742,"started_at":1799408321.0030756},"drain":{"round":3,"deadline":1799451521.0030756,"workloads":[{"kind":"Job","name":"default/pretrain","gpus":8,"nodes":1,"started_at":1799408300.0,"batch":true}],"inspected":true}},"opening":[[1799408319.925976,"alertmanager","alert","GpuThermalHeadroomCritical (gpu 3) fired; runbook gpu-thermal"]]}');
INSERT INTO public.incidents VALUES (6, 'node/rack-a', 'node', 'rack-a', 'critical', 'xid-fallen-off-bus', 1799408322.6387174, NULL, 1799494723.270534, true, false, false, 'out', 14, 11, '{"key":"node/rack-a","kind":"node","subject":"rack-a","title":"GpuXidFatal on rack-a","severity":"critical","runbook":"xid-fallen-off-bus","opened_at":1799408322.6387174,"due_at":1799494723.270534,"alerts":{"cc21dffb35ea55b4":{"labels":{"alertname":"GpuXidFatal","Hostname":"rack-a","xid":"79","severity":"critical"},"runbook":"xid-fallen-off-bus","starts_at":1799408322.597,"since":1799408322.6387174,"url":"http://prometheus.invalid/graph"}},"steps":["xid-fallen-off-bus:cordon:1","xid-fallen-off-bus:drain:1","xid-fallen-off-bus:ticket:1"],"waits":["its alerts to end"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"b6a701bb-458c-427a-80c4-dacc3d48fe7c","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","domain":"rack-7","faults":[{"number":1,"runbook":"xid-fallen-off-bus","cause":"xid","kills_jobs":true,"started_at":1799408322.597,"detected_at":1799408322.6387174}],"rounds":3},"cordon":{"phase":"out","since":1799408323.270534,"reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","cause":"xid","kills_jobs":true,"runbooks":["xid-fallen-off-bus"],"attended_at":1799408323.270534,"asked_at":1799408322.6387174,"was_out":true,"outage":{"number":2,"cause":"xid","fault_at":1799408322.597,"detected_at":1799408322.6387174,"admitted_at":1799408322.8663516,"started_at":1799408323.270534,"drained_at":1799408323.767869},"drain":{"round":3,"evict":true,"deadline":1799451523.270534,"inspected":true,"done":true}},"group":11,"opening":[[1799408322.6387174,"alertmanager","alert","GpuXidFatal (xid 79) fired; runbook xid-fallen-off-bus"]]}');
INSERT INTO public.incidents VALUES (7, 'node/rack-b', 'node', 'rack-b', 'critical', 'xid-fallen-off-bus', 1799408322.6387174, NULL, 1799494723.270534, true, false, false, 'out', 14, 11, '{"key":"node/rack-b","kind":"node","subject":"rack-b","title":"GpuXidFatal on rack-b","severity":"critical","runbook":"xid-fallen-off-bus","opened_at":1799408322.6387174,"due_at":1799494723.270534,"alerts":{"8deb67afc0a7b47d":{"labels":{"alertname":"GpuXidFatal","Hostname":"rack-b","xid":"79","severity":"critical"},"runbook":"xid-fallen-off-bus","starts_at":1799408322.597,"since":1799408322.6387174,"url":"http://prometheus.invalid/graph"}},"steps":["xid-fallen-off-bus:cordon:1","xid-fallen-off-bus:drain:1","xid-fallen-off-bus:ticket:1"],"waits":["its alerts to end"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"2132b0ad-36a3-4163-b276-b3df3bd78cc9","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","domain":"rack-7","faults":[{"number":1,"runbook":"xid-fallen-off-bus","cause":"xid","kills_jobs":true,"started_at":1799408322.597,"detected_at":1799408322.6387174}],"rounds":3},"cordon":{"phase":"out","since":1799408323.270534,"reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","cause":"xid","kills_jobs":true,"runbooks":["xid-fallen-off-bus"],"attended_at":1799408323.270534,"asked_at":1799408322.6387174,"was_out":true,"outage":{"number":2,"cause":"xid","fault_at":1799408322.597,"detected_at":1799408322.6387174,"admitted_at":1799408322.8663516,"started_at":1799408323.270534,"drained_at":1799408323.767869},"drain":{"round":3,"evict":true,"deadline":1799451523.270534,"inspected":true,"done":true}},"group":11,"opening":[[1799408322.6387174,"alertmanager","alert","GpuXidFatal (xid 79) fired; runbook xid-fallen-off-bus"]]}');
INSERT INTO public.incidents VALUES (22, 'hold/guards', 'hold', 'guards', 'critical', '', 1799408325.994873, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"hold/guards","kind":"hold","subject":"guards","title":"Faulty nodes are still in service, because their cordons are held","detail":"Node actions are paused. They go ahead, the worst first, when there is room. Approving this incident cordons all that are held by then, past the guards.","severity":"critical","opened_at":1799408325.994873,"steps":["report:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"members":1,"tallied_at":1799408327.2012308,"grew_at":1799408327.2012308,"opening":[[1799408325.994873,"burnwarden","reported","Faulty nodes are still in service, because their cordons are held. Node actions are paused. They go ahead, the worst first, when there is room. Approving this incident cordons all that are held by then, past the guards."]]}');
INSERT INTO public.incidents VALUES (23, 'alert/9311c0ca7c0d758b', 'alert', 'FanSlow', 'warning', 'default-ticket', 1799408330.4081273, NULL, NULL, true, false, false, NULL, 0, NULL, '{"key":"alert/9311c0ca7c0d758b","kind":"alert","subject":"FanSlow","title":"FanSlow","severity":"warning","runbook":"default-ticket","opened_at":1799408330.4081273,"alerts":{"9311c0ca7c0d758b":{"labels":{"alertname":"FanSlow","severity":"warning"},"runbook":"default-ticket","starts_at":1799408330.384,"since":1799408330.4081273,"url":"http://prometheus.invalid/graph"}},"steps":["default-ticket:ticket:1"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"opening":[[1799408330.4081273,"alertmanager","alert","FanSlow fired; runbook default-ticket"]]}');
INSERT INTO public.incidents VALUES (28, NULL, 'system', 'every-field', 'warning', 'sample runbook', 1799407741.5, 1799407741.5, NULL, false, false, true, NULL, 100, NULL, '{"id":1002,"key":"system/every-field","kind":"system","subject":"every-field","title":"sample title","detail":"sample detail","severity":"warning","runbook":"sample runbook","opened_at":1799407741.5,"closed_at":1799407741.5,"due_at":1799407738.5,"drill":"sample drill","dry_run":true,"alerts":{"sample alerts":{"labels":{"sample labels":"sample labels"},"annotations":{"sample annotations":"sample annotations"},"runbook":"sample runbook","starts_at":1799407741.5,"since":1799407737.5,"heard_at":1799407740.5,"ends_at":1799407739.5,"ended_at":1799407740.5,"url":"sample url","listable":false,"omitted":1007,"silenced":true,"overridden_by":"sample overridden_by","orphaned":true,"drill":"sample drill"}},"steps":["sample steps"],"asks":{"sample asks":"sample asks"},"verdicts":{"sample verdicts":{"approved":true,"by":"sample by"}},"troubles":{"sample troubles":"sample troubles"},"waits":["sample waits"],"threads":[{"destination":"sample destination","channel":"ticket","topic":"sample topic","keep_open":true,"drill":"sample drill","causes":["sample causes"]}],"frozen":["sample frozen"],"acknowledged_by":"sample acknowledged_by","node":{"uid":"sample uid","gpus":1004,"pool":"sample pool","domain":"sample domain","elsewhere":"sample elsewhere","problem":"sample problem","controller":"sample controller","controller_left_at":1799407750.5,"strikes":[{"at":0.0625,"cause":"sample cause","detail":"sample detail","dropped_at":1799407742.5}],"struck":true,"faults":[{"number":1006,"runbook":"sample runbook","cause":"sample cause","kills_jobs":true,"started_at":1799407742.5,"detected_at":1799407743.5,"ended_at":1799407740.5}],"rounds":1006},"cordon":{"phase":"wanted","since":1799407737.5,"reason":"sample reason","cause":"sample cause","kills_jobs":true,"runbooks":["sample runbooks"],"drill":"sample drill","ordered_by":"sample ordered_by","kept_by":"sample kept_by","released_by":"sample released_by","held_because":"sample held_because","attended_at":1799407743.5,"asked_at":1799407740.5,"was_out":true,"was_down":true,"lemon":true,"failed_load_test":true,"relapses":1008,"outage":{"number":1006,"cause":"sample cause","drill":true,"dry_run":true,"fault_at":1799407740.5,"detected_at":1799407743.5,"admitted_at":1799407743.5,"started_at":1799407742.5,"evicted_at":1799407742.5,"drained_at":1799407742.5,"repaired_at":1799407743.5,"ended_at":1799407740.5,"overruled_by":"sample overruled_by"},"drain":{"round":1005,"evict":true,"by_person":true,"deadline":0.25,"evicting_since":1799407746.5,"workloads":[{"kind":"sample kind","name":"sample name","gpus":1004,"nodes":1005,"started_at":1799407742.5,"batch":false}],"blockers":["sample blockers"],"inspected":true,"escalated":true,"done":true},"evidence":{"round":1005,"since":1799407737.5,"soak":0.125,"checking":true,"healthy_since":1799407745.5,"checked_at":1799407742.5,"detail":"sample detail","load_test":true,"complete":true}},"group":1005,"members":1007,"tallied_at":1799407742.5,"grew_at":1799407739.5,"opening":[[0.0625,"sample actor","sample kind","sample text"]]}');
INSERT INTO public.inventory VALUES ('0fadbc17-86cd-44c5-bff1-712855ee683c', 'spare', 'NVIDIA-H100-80GB-HBM3', 8, 1799408318.6490593, NULL);
INSERT INTO public.inventory VALUES ('1046736c-3178-43c1-bd78-8579424af15a', 'planned', 'NVIDIA-H100-80GB-HBM3', 8, 1799408318.6490593, NULL);
INSERT INTO public.inventory VALUES ('2132b0ad-36a3-4163-b276-b3df3bd78cc9', 'rack-b', 'NVIDIA-H100-80GB-HBM3', 8, 1799408318.6490593, NULL);
INSERT INTO public.inventory VALUES ('2e63b839-f30e-4f19-9603-be3892f7c1b0', 'rack-c', 'NVIDIA-H100-80GB-HBM3', 8, 1799408318.6490593, NULL);
INSERT INTO public.inventory VALUES ('40cbca2b-3b40-4f76-a620-4258b722b807', 'soaking', 'NVIDIA-H100-80GB-HBM3', 8, 1799408318.6490593, NULL);
INSERT INTO public.inventory VALUES ('6d79a60c-c1dc-455e-b4fe-d13e7630abf9', 'draining', 'NVIDIA-H100-80GB-HBM3', 8, 1799408318.6490593, NULL);
INSERT INTO public.inventory VALUES ('7a8815dd-2522-41f1-9506-35d102ed0946', 'blocked', 'NVIDIA-H100-80GB-HBM3', 8, 1799408318.6490593, NULL);
INSERT INTO public.inventory VALUES ('7c74c902-0ba4-4d17-b84d-8e2cab6d6c3c', 'cordoning', 'NVIDIA-H100-80GB-HBM3', 8, 1799408318.6490593, NULL);
INSERT INTO public.inventory VALUES ('b1a821d9-e136-4274-bbd7-729adab3f63e', 'releasing', 'NVIDIA-H100-80GB-HBM3', 8, 1799408318.6490593, NULL);
INSERT INTO public.inventory VALUES ('b6a701bb-458c-427a-80c4-dacc3d48fe7c', 'rack-a', 'NVIDIA-H100-80GB-HBM3', 8, 1799408318.6490593, NULL);
INSERT INTO public.inventory VALUES ('c696845c-9aa8-42a8-9e4a-89e9c2c8582c', 'held', 'NVIDIA-H100-80GB-HBM3', 8, 1799408318.6490593, NULL);
INSERT INTO public.inventory VALUES ('db2d3b5b-c19b-46b9-a30e-dd133a185f9b', 'broken', 'NVIDIA-H100-80GB-HBM3', 8, 1799408318.6490593, NULL);
INSERT INTO public.job_runs VALUES (1, 'ml/pretrain', 'NVIDIA-H100-80GB-HBM3', 8, 1799408325.5037208, true, 'infra', 'xid', 1, 1799408925.5037208, 0, 14416.485765457153, 0, 0, 14400, 0, 14400, NULL, NULL, NULL);
INSERT INTO public.job_runs VALUES (2, 'sample job', 'sample pool', 1004, 1799407740.5, true, 'user', 'sample fault', 1008, 1799407741.5, 0.15625, 0.3125, 0.21875, 0.3125, 0.125, 0.15625, 0.125, -2008, 0.3125, 0.029296875);
INSERT INTO public.job_states VALUES (1, '
broken
', '{"id":1,"ending":{"job":"ml/pretrain","outcome":"failed","started_at":1799404723.443,"ended_at":1799408325.5037208,"gpus":8,"nodes":["broken"],"pool":"NVIDIA-H100-80GB-HBM3","failed_on":[],"times":{}},"verdict":{"cause":"infra","evidence":"A job-killing xid fault on broken was alerted 6s before the run ended (incident 1)","fault":"xid","nodes":["broken"],"incident":1},"final":true,"account":{"queue":0,"productive":14416.485765457153,"restart":0,"checkpoint":0,"lost":14400.0,"other":0},"cost":14400.0,"settle_at":1799408925.5037208,"counted":false,"counted_final":false,"blamed":false}');
INSERT INTO public.job_states VALUES (2, '
sample nodes
', '{"id":2,"ending":{"job":"sample job","outcome":"succeeded","started_at":1799407742.5,"ended_at":1799407740.5,"gpus":1004,"nodes":["sample nodes"],"pool":"sample pool","uid":"sample uid","kind":"sample kind","requeued":true,"sign":"out-of-memory","failed_on":["sample failed_on"],"reason":"sample reason","planned":"sample planned","times":{"queue":0.15625,"restart":0.21875,"checkpoint":0.3125,"lost":0.125,"productive":0.3125,"mfu":0.09375}},"verdict":{"cause":"user","evidence":"sample evidence","fault":"sample fault","nodes":["sample nodes"],"incident":1008,"evicted":true,"by":"sample by"},"final":true,"account":{"queue":0.15625,"productive":0.3125,"restart":0.21875,"checkpoint":0.3125,"lost":0.125,"other":0.15625},"cost":0.125,"settle_at":1799407741.5,"counted":true,"counted_final":true,"blamed":true}');
INSERT INTO public.ledgers VALUES (1, 'burnwarden-cordon-late', 'cc30135be3556d2a', 1796988900, 1796988900, 1794481200, 1);
INSERT INTO public.ledgers VALUES (2, 'burnwarden-cordon-fast', '3b0b151e802cb7ae', 1796988900, 1799408285, 0, 29);
INSERT INTO public.ledgers VALUES (3, 'node-readiness', '8a18f774a85e7727', 1796988900, 1799408280, 0, 29);
INSERT INTO public.ledgers VALUES (4, 'fabric-health', '53e81fbcc4aab99d', 1796988900, 1799408280, 0, 29);
INSERT INTO public.ledgers VALUES (9, 'gpu-allocatable', '43b7e1d56654c441', 1796988900, 1799408280, 0, 29);
INSERT INTO public.ledgers VALUES (5, 'job-success', '0f83910384bbc7fe', 1796988900, 1799408295, 0, 29);
INSERT INTO public.ledgers VALUES (8, 'burnwarden-phases', '2baf626c4088bd7c', 1796988900, 1799408295, 0, 29);
INSERT INTO public.ledgers VALUES (12, 'mfu', 'db532860ea83b8d9', 1796988900, 1797334500, 0, 4);
INSERT INTO public.ledgers VALUES (10, 'thermal-headroom', '1714ddd6e9490f49', 1796988900, 1799408100, 0, 28);
INSERT INTO public.ledgers VALUES (6, 'checkpoint-success', 'b7b4740b78776261', 1796988900, 1799408295, 0, 29);
INSERT INTO public.ledgers VALUES (11, 'queue-wait', '283fb640c665c15a', 1796988900, 1799235300, 0, 26);
INSERT INTO public.ledgers VALUES (7, 'burnwarden-loops', '41b9ea3dd30ca5ba', 1796988900, 1799408295, 0, 29);
INSERT INTO public.outages VALUES (2, 2, 'draining', 'NVIDIA-H100-80GB-HBM3', 8, 'thermal', false, false, 1799408319.865, 1799408319.925976, 1799408320.2239742, 1799408321.0030756, NULL, NULL, NULL, NULL, '');
INSERT INTO public.outages VALUES (4, 1, 'held', 'NVIDIA-H100-80GB-HBM3', 8, 'manual', false, false, 1799408320.642354, 1799408320.642354, 1799408320.642354, 1799408321.1629324, NULL, NULL, NULL, NULL, '');
INSERT INTO public.outages VALUES (5, 1, 'releasing', 'NVIDIA-H100-80GB-HBM3', 8, 'manual', false, false, 1799408320.642354, 1799408320.642354, 1799408320.642354, 1799408321.1629324, NULL, NULL, NULL, NULL, '');
INSERT INTO public.outages VALUES (1, 2, 'broken', 'NVIDIA-H100-80GB-HBM3', 8, 'xid', false, false, 1799408319.865, 1799408319.925976, 1799408320.2239742, 1799408321.0030756, NULL, 1799408321.4793854, NULL, NULL, '');
INSERT INTO public.outages VALUES (3, 2, 'soaking', 'NVIDIA-H100-80GB-HBM3', 8, 'thermal', false, false, 1799408319.865, 1799408319.925976, 1799408320.2239742, 1799408321.0030756, NULL, 1799408321.4793854, NULL, NULL, '');
INSERT INTO public.outages VALUES (6, 2, 'rack-a', 'NVIDIA-H100-80GB-HBM3', 8, 'xid', false, false, 1799408322.597, 1799408322.6387174, 1799408322.8663516, 1799408323.270534, NULL, 1799408323.767869, NULL, NULL, '');
INSERT INTO public.outages VALUES (7, 2, 'rack-b', 'NVIDIA-H100-80GB-HBM3', 8, 'xid', false, false, 1799408322.597, 1799408322.6387174, 1799408322.8663516, 1799408323.270534, NULL, 1799408323.767869, NULL, NULL, '');
INSERT INTO public.outages VALUES (8, 2, 'rack-c', 'NVIDIA-H100-80GB-HBM3', 8, 'xid', false, false, 1799408322.597, 1799408322.6387174, 1799408322.8663516, 1799408323.270534, NULL, 1799408323.767869, NULL, NULL, '');
INSERT INTO public.outages VALUES (27, 1, 'cordoning', 'NVIDIA-H100-80GB-HBM3', 8, 'manual', false, false, 1799408331.5282252, 1799408331.5282252, 1799408331.5282252, NULL, NULL, NULL, NULL, NULL, '');
INSERT INTO public.registers VALUES ('jobs', '{"terminations":{"user":1012},"interruptions":{"user":1013},"busy":0.125,"since":1799407737.5,"watched_since":1799407745.5,"looked_at":1799407741.5}');
INSERT INTO public.registers VALUES ('retention', '{"whole_since":1799321931.958804}');
INSERT INTO public.registers VALUES ('storms/removed/page', '{"arrivals":{"sample arrivals":[0.25]},"opened":[0.1875],"storms":{"sample storms":[0.1875,0.1875]}}');
INSERT INTO public.registers VALUES ('replicas', '{"armed_at":1799407740.5,"dry_at":1799407738.5}');
INSERT INTO public.registers VALUES ('senders', '{"receivers":["sample receivers"],"pulses":{"sample pulses":{"seen_at":1799407739.5,"gaps":[0.125],"pushed_at":1799407741.5,"stopped":true}}}');
INSERT INTO public.registers VALUES ('controls', '{"paused_by":"admin","paused_at":1799408325.7745707,"pause_reason":"network maintenance","holding":true,"windows":[{"id":1,"starts_at":1799408323.4907877,"ends_at":1799429923.4907877,"reason":"BIOS update","by":"admin","nodes":["planned"],"labels":{"row":"7"}}],"windows_made":1}');
INSERT INTO public.registers VALUES ('storms/tickets/ticket', '{"arrivals":{"GpuXidFatal":[1799408321.1113706,1799408323.4140947,1799408323.4140947,1799408323.4140947],"GpuThermalHeadroomCritical":[1799408321.1113706,1799408321.1113706,1799408326.1638365],"DiskFillingUp":[1799408322.8443844],"FanSlow":[1799408330.4585505],"CertificateExpiring":[1799408331.3558896]},"opened":[1799408321.1113706,1799408321.1113706,1799408321.1113706,1799408322.8443844,1799408323.4140947,1799408323.4140947,1799408323.4140947,1799408326.1638365,1799408330.4585505,1799408331.3558896],"storms":{}}');
INSERT INTO public.registers VALUES ('storms/oncall/page', '{"arrivals":{"GpuThermalHeadroomCritical":[1799408321.1140378,1799408321.1140378],"EtcdNoLeader":[1799408322.8890247],"group":[1799408323.248575],"ErrorBudgetBurn":[1799408323.248575],"SwitchDown":[1799408323.5082023,1799408323.5082023,1799408323.5082023,1799408323.5082023,1799408323.5082023],"CoolantLeak":[1799408331.3750305]},"opened":[1799408321.1140378,1799408321.1140378,1799408322.8890247,1799408323.248575,1799408323.248575,1799408323.5082023,1799408331.3750305],"storms":{"SwitchDown":[1799408323.5082023,1799408323.5082023]}}');
INSERT INTO public.threads VALUES (3, 'to/oncall', 'page', 1799408321.8920465, false, false, 'burnwarden-3-946d3e3ed6175c65', '');
INSERT INTO public.threads VALUES (3, 'to/tickets', 'ticket', 1799408322.0270784, false, false, 'OPS-1', 'http://127.0.0.1:31598/browse/OPS-1');
INSERT INTO public.threads VALUES (2, 'to/oncall', 'page', 1799408321.965641, false, false, 'burnwarden-2-29269b3dc17f6fca', '');
INSERT INTO public.threads VALUES (2, 'to/tickets', 'ticket', 1799408322.0617895, false, false, 'OPS-2', 'http://127.0.0.1:31598/browse/OPS-2');
INSERT INTO public.threads VALUES (1, 'to/tickets', 'ticket', 1799408322.1493063, false, false, 'OPS-3', 'http://127.0.0.1:31598/browse/OPS-3');
INSERT INTO public.threads VALUES (10, 'to/tickets', 'ticket', 1799408323.3910801, false, false, 'OPS-4', 'http://127.0.0.1:31598/browse/OPS-4');
INSERT INTO public.threads VALUES (9, 'to/oncall', 'page', 1799408323.3913753, false, false, 'burnwarden-9-e163c58c48242fde', '');
INSERT INTO public.threads VALUES (7, 'to/tickets', 'ticket', 1799408323.8601189, false, false, 'OPS-5', 'http://127.0.0.1:31598/browse/OPS-5');
INSERT INTO public.threads VALUES (12, 'to/oncall', 'page', 1799408323.6283078, false, false, 'burnwarden-12-32431f82e069ba2a', '');
INSERT INTO public.threads VALUES (8, 'to/tickets', 'ticket', 1799408323.9233434, false, false, 'OPS-6', 'http://127.0.0.1:31598/browse/OPS-6');
INSERT INTO public.threads VALUES (6, 'to/tickets', 'ticket', 1799408323.9357877, false, false, 'OPS-7', 'http://127.0.0.1:31598/browse/OPS-7');
INSERT INTO public.threads VALUES (21, 'to/tickets', 'ticket', 1799408326.464069, false, false, 'OPS-8', 'http://127.0.0.1:31598/browse/OPS-8');
INSERT INTO public.threads VALUES (11, 'to/oncall', 'page', 1799408326.5528493, false, false, 'burnwarden-11-efd13830a724d590', '');
INSERT INTO public.threads VALUES (20, 'to/oncall', 'page', 1799408327.7851515, false, false, 'burnwarden-20-5801ad8ab8c71ec7', '');
INSERT INTO public.threads VALUES (22, 'to/oncall', 'page', 1799408330.0907655, false, false, 'burnwarden-22-46062da119ebd1dd', '');
INSERT INTO public.threads VALUES (23, 'to/tickets', 'ticket', NULL, false, false, NULL, NULL);
INSERT INTO public.threads VALUES (24, 'to/hook', 'notify', 1799408331.0318372, false, false, 'burnwarden-24-378245f3f3c6bcce', '');
INSERT INTO public.threads VALUES (26, 'to/oncall', 'page', 1799408331.5591352, false, false, NULL, NULL);
INSERT INTO public.threads VALUES (25, 'to/tickets', 'ticket', 1799408331.6183448, false, false, NULL, NULL);
INSERT INTO public.ticks VALUES ('budgets', 1799408280);
INSERT INTO public.ticks VALUES ('lanes', 1799408280);
INSERT INTO public.ticks VALUES ('heartbeats', 1799408310);
INSERT INTO public.ticks VALUES ('retention', 1799406000);
INSERT INTO public.ticks VALUES ('unheard alerts', 1799406000);
INSERT INTO public.ticks VALUES ('umbrellas', 1799408330);
INSERT INTO public.ticks VALUES ('twins tickets', 1799408331);
INSERT INTO public.timeline VALUES (1, 2, 1799408321.750831, 'burnwarden', 'drain', 'Waiting up to 11h59m for jobs. Evicting would stop Job default/pretrain (8 GPUs on 1 node): 8 GPUs in all');
INSERT INTO public.timeline VALUES (2, 2, 1799408321.750831, 'burnwarden', 'asked', 'Evict Job default/pretrain (8 GPUs on 1 node): 8 GPUs in all?');
INSERT INTO public.timeline VALUES (3, 3, 1799408322.4599376, 'alertmanager', 'alert', 'GpuThermalHeadroomCritical (gpu 3) resolved');
INSERT INTO public.timeline VALUES (4, 1, 1799408322.4599376, 'alertmanager', 'alert', 'GpuXidFatal (xid 79) resolved');
INSERT INTO public.timeline VALUES (5, 1, 1799408322.4599376, 'burnwarden', 'asked', 'Return broken to service? It had a hardware fault.');
INSERT INTO public.timeline VALUES (6, 6, 1799408322.8663516, 'burnwarden', 'group', 'Other nodes of rack-7 failed with it: see incident 11');
INSERT INTO public.timeline VALUES (7, 7, 1799408322.8663516, 'burnwarden', 'group', 'Other nodes of rack-7 failed with it: see incident 11');
INSERT INTO public.timeline VALUES (8, 8, 1799408322.8663516, 'burnwarden', 'group', 'Other nodes of rack-7 failed with it: see incident 11');
INSERT INTO public.timeline VALUES (9, 3, 1799408322.8762598, 'burnwarden', 'health', 'Not shown to be healthy: the health query returned no fresh data');
INSERT INTO public.timeline VALUES (10, 1, 1799408323.120521, 'burnwarden', 'health', 'Not shown to be healthy: the health query returned no fresh data');
INSERT INTO public.timeline VALUES (11, NULL, 1799408323.5085213, 'admin', 'maintenance', 'Planned window 1 on planned, row=7, 2027-01-08 11:38:43 UTC to 2027-01-08 17:38:43 UTC: BIOS update');
INSERT INTO public.timeline VALUES (12, NULL, 1799408325.7699635, 'admin', 'paused', 'Paused all node actions: network maintenance');
INSERT INTO public.timeline VALUES (13, 21, 1799408325.9272113, 'burnwarden', 'held', 'The cordon is held: node actions are paused');
INSERT INTO public.timeline VALUES (14, 21, 1799408325.9272113, 'burnwarden', 'asked', 'Cordon blocked although node actions are paused?');
INSERT INTO public.timeline VALUES (15, 5, 1799408331.5061448, 'admin', 'released', 'Released: firmware updated');
INSERT INTO public.waivers VALUES (1, 'excepted', 'exception', 'security fix', 'admin', 1799408324.5125244, 1799415524.5125244, 3, NULL, '');
SELECT pg_catalog.setval('public.actions_id_seq', 53, true);
SELECT pg_catalog.setval('public.drill_runs_id_seq', 2, true);
SELECT pg_catalog.setval('public.exclusions_id_seq', 1, true);
SELECT pg_catalog.setval('public.freezes_id_seq', 3, true);
SELECT pg_catalog.setval('public.incidents_id_seq', 28, true);
SELECT pg_catalog.setval('public.job_runs_id_seq', 2, true);
SELECT pg_catalog.setval('public.ledgers_id_seq', 12, true);
SELECT pg_catalog.setval('public.timeline_id_seq', 15, true);
SELECT pg_catalog.setval('public.waivers_id_seq', 1, true);
ALTER TABLE ONLY public.actions
    ADD CONSTRAINT actions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.budgets
    ADD CONSTRAINT budgets_pkey PRIMARY KEY (slo);
ALTER TABLE ONLY public.drill_runs
    ADD CONSTRAINT drill_runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.drill_standings
    ADD CONSTRAINT drill_standings_pkey PRIMARY KEY (drill);
ALTER TABLE ONLY public.exclusions
    ADD CONSTRAINT exclusions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.faults
    ADD CONSTRAINT faults_pkey PRIMARY KEY (incident_id, number);
ALTER TABLE ONLY public.freezes
    ADD CONSTRAINT freezes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.incidents
    ADD CONSTRAINT incidents_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.inventory
    ADD CONSTRAINT inventory_pkey PRIMARY KEY (uid);
ALTER TABLE ONLY public.job_runs
    ADD CONSTRAINT job_runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.job_states
    ADD CONSTRAINT job_states_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ledgers
    ADD CONSTRAINT ledgers_measure UNIQUE (slo, definition);
ALTER TABLE ONLY public.ledgers
    ADD CONSTRAINT ledgers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.outages
    ADD CONSTRAINT outages_pkey PRIMARY KEY (incident_id, number);
ALTER TABLE ONLY public.placements
    ADD CONSTRAINT placements_pkey PRIMARY KEY (fingerprint);
ALTER TABLE ONLY public.registers
    ADD CONSTRAINT registers_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (ledger_id, starts_at);
ALTER TABLE ONLY public.threads
    ADD CONSTRAINT threads_pkey PRIMARY KEY (incident_id, lane, topic);
ALTER TABLE ONLY public.ticks
    ADD CONSTRAINT ticks_pkey PRIMARY KEY (job);
ALTER TABLE ONLY public.timeline
    ADD CONSTRAINT timeline_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.waivers
    ADD CONSTRAINT waivers_pkey PRIMARY KEY (id);
CREATE INDEX actions_facets ON public.actions USING btree (state, kind, lane) WHERE (finished_at IS NOT NULL);
CREATE INDEX actions_failed ON public.actions USING btree (id) WHERE (state = 'failed'::text);
CREATE INDEX actions_folded ON public.actions USING btree (folded_into) WHERE (folded_into IS NOT NULL);
CREATE INDEX actions_incident ON public.actions USING btree (incident_id);
CREATE INDEX actions_queue ON public.actions USING btree (lane, state, id) WHERE (finished_at IS NULL);
CREATE INDEX drill_runs_drill ON public.drill_runs USING btree (drill, id);
CREATE INDEX drill_runs_ended ON public.drill_runs USING btree (ended_at);
CREATE UNIQUE INDEX drill_runs_one_of_a_drill ON public.drill_runs USING btree (drill) WHERE (ended_at IS NULL);
CREATE UNIQUE INDEX drill_runs_one_on_a_subject ON public.drill_runs USING btree (subject) WHERE (ended_at IS NULL);
CREATE INDEX exclusions_slo ON public.exclusions USING btree (slo);
CREATE INDEX faults_detected ON public.faults USING btree (detected_at);
CREATE INDEX faults_node ON public.faults USING btree (node, started_at);
CREATE UNIQUE INDEX freezes_standing ON public.freezes USING btree (scope, kind, cause) WHERE (ended_at IS NULL);
CREATE INDEX incidents_attention ON public.incidents USING btree (id) WHERE attention;
CREATE INDEX incidents_due ON public.incidents USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX incidents_facets ON public.incidents USING btree (runbook, severity, drill, kind, subject);
CREATE INDEX incidents_group ON public.incidents USING btree (group_id) WHERE (group_id IS NOT NULL);
CREATE UNIQUE INDEX incidents_latest ON public.incidents USING btree (latest_of) WHERE (latest_of IS NOT NULL);
CREATE INDEX incidents_live ON public.incidents USING btree (id) WHERE live;
CREATE INDEX incidents_opened ON public.incidents USING btree (opened_at);
CREATE INDEX incidents_phase ON public.incidents USING btree (phase) WHERE (phase IS NOT NULL);
CREATE INDEX incidents_subject ON public.incidents USING btree (kind, subject) WHERE (kind <> 'alert'::text);
CREATE INDEX job_runs_ended ON public.job_runs USING btree (ended_at);
CREATE INDEX job_runs_incident ON public.job_runs USING btree (incident_id) WHERE (incident_id IS NOT NULL);
CREATE INDEX job_runs_infra ON public.job_runs USING btree (ended_at) WHERE (cause = 'infra'::text);
CREATE INDEX job_runs_job ON public.job_runs USING btree (job, ended_at);
CREATE INDEX job_runs_settle ON public.job_runs USING btree (settle_at) WHERE (settle_at IS NOT NULL);
CREATE INDEX outages_node ON public.outages USING btree (node, admitted_at);
CREATE INDEX outages_started ON public.outages USING btree (started_at);
CREATE INDEX threads_doubtful ON public.threads USING btree (lane) WHERE doubtful;
CREATE INDEX timeline_incident ON public.timeline USING btree (incident_id);
CREATE INDEX waivers_expiry ON public.waivers USING btree (expires_at);
