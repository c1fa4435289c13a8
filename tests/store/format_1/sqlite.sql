BEGIN TRANSACTION;
CREATE TABLE actions (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	incident_id BIGINT NOT NULL, 
	lane TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	topic TEXT NOT NULL, 
	state TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	due_at DOUBLE NOT NULL, 
	finished_at DOUBLE, 
	claims INTEGER DEFAULT '0' NOT NULL, 
	failures INTEGER DEFAULT '0' NOT NULL, 
	failing_since DOUBLE, 
	result TEXT NOT NULL, 
	folded_into BIGINT, 
	action BLOB NOT NULL
);
INSERT INTO "actions" VALUES(1,1,'node','cordon','','done',1799408319.5755706,1799408320.1470885,1799408320.1470885,1,0,NULL,'',NULL,CAST('{"kind":"cordon","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected"}' AS BLOB));
INSERT INTO "actions" VALUES(2,2,'node','cordon','','done',1799408319.5755706,1799408320.1470885,1799408320.1470885,1,0,NULL,'',NULL,CAST('{"kind":"cordon","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat"}' AS BLOB));
INSERT INTO "actions" VALUES(3,3,'node','cordon','','done',1799408319.5755706,1799408320.1470885,1799408320.1470885,1,0,NULL,'',NULL,CAST('{"kind":"cordon","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat"}' AS BLOB));
INSERT INTO "actions" VALUES(4,4,'node','cordon','','done',1799408319.9271429,1799408320.7583413,1799408320.7583413,1,0,NULL,'',NULL,CAST('{"kind":"cordon","reason":"Held out by admin: a new cable is on order"}' AS BLOB));
INSERT INTO "actions" VALUES(5,1,'drain','drain','3','done',1799408320.159776,1799408321.0343478,1799408321.0343478,1,0,NULL,'no job is left on the node',NULL,CAST('{"kind":"drain","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","topic":"3"}' AS BLOB));
INSERT INTO "actions" VALUES(6,1,'to/tickets','ticket','ticket','done',1799408320.159776,1799408321.1268611,1799408321.1268611,1,0,NULL,'http://127.0.0.1:21621/browse/OPS-1',NULL,CAST('{"kind":"ticket","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","destination":"tickets","topic":"ticket","family":"GpuXidFatal"}' AS BLOB));
INSERT INTO "actions" VALUES(7,2,'to/oncall','page','page','done',1799408320.159776,1799408321.0582967,1799408321.0582967,1,0,NULL,'',NULL,CAST('{"kind":"page","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","destination":"oncall","topic":"page","family":"GpuThermalHeadroomCritical"}' AS BLOB));
INSERT INTO "actions" VALUES(8,2,'drain','drain','3','pending',1799408320.159776,1799408351.0343478,NULL,1,0,NULL,'waiting for 1 workloads',NULL,CAST('{"kind":"drain","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","topic":"3"}' AS BLOB));
INSERT INTO "actions" VALUES(9,2,'to/tickets','ticket','ticket','done',1799408320.159776,1799408321.3058174,1799408321.3058174,1,0,NULL,'http://127.0.0.1:21621/browse/OPS-2',NULL,CAST('{"kind":"ticket","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","destination":"tickets","topic":"ticket","family":"GpuThermalHeadroomCritical"}' AS BLOB));
INSERT INTO "actions" VALUES(10,3,'to/oncall','page','page','done',1799408320.159776,1799408321.0582967,1799408321.0582967,1,0,NULL,'',NULL,CAST('{"kind":"page","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","destination":"oncall","topic":"page","family":"GpuThermalHeadroomCritical"}' AS BLOB));
INSERT INTO "actions" VALUES(11,3,'drain','drain','3','done',1799408320.159776,1799408321.0343478,1799408321.0343478,1,0,NULL,'no job is left on the node',NULL,CAST('{"kind":"drain","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","topic":"3"}' AS BLOB));
INSERT INTO "actions" VALUES(12,3,'to/tickets','ticket','ticket','done',1799408320.159776,1799408321.3058174,1799408321.3058174,1,0,NULL,'http://127.0.0.1:21621/browse/OPS-3',NULL,CAST('{"kind":"ticket","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","destination":"tickets","topic":"ticket","family":"GpuThermalHeadroomCritical"}' AS BLOB));
INSERT INTO "actions" VALUES(13,5,'node','cordon','','done',1799408320.190439,1799408321.0001023,1799408321.0001023,1,0,NULL,'',NULL,CAST('{"kind":"cordon","reason":"Held out by admin: firmware update"}' AS BLOB));
INSERT INTO "actions" VALUES(14,2,'to/oncall','page','page','skipped',1799408321.0353935,1799408321.4254546,1799408321.4254546,1,0,NULL,'an update could wake someone again',NULL,CAST('{"kind":"page","reason":"Waiting up to 11h59m for jobs. Evicting would stop Job default/pretrain (8 GPUs on 1 node): 8 GPUs in all","destination":"oncall","verb":"update","topic":"page"}' AS BLOB));
INSERT INTO "actions" VALUES(15,2,'to/tickets','ticket','ticket','done',1799408321.0353935,1799408321.4633203,1799408321.4633203,1,0,NULL,'http://127.0.0.1:21621/browse/OPS-2',NULL,CAST('{"kind":"ticket","reason":"Waiting up to 11h59m for jobs. Evicting would stop Job default/pretrain (8 GPUs on 1 node): 8 GPUs in all","destination":"tickets","verb":"update","topic":"ticket"}' AS BLOB));
INSERT INTO "actions" VALUES(16,3,'health','verify','4','pending',1799408321.3468113,1799408352.0302901,NULL,1,0,NULL,'the health query returned no fresh data',NULL,CAST('{"kind":"verify","reason":"Every alert has ended; checking the node''s health","topic":"4"}' AS BLOB));
INSERT INTO "actions" VALUES(17,1,'health','verify','4','pending',1799408321.3468113,1799408351.7590661,NULL,1,0,NULL,'the health query returned no fresh data',NULL,CAST('{"kind":"verify","reason":"Every alert has ended; checking the node''s health","topic":"4"}' AS BLOB));
INSERT INTO "actions" VALUES(18,1,'to/tickets','ticket','ticket','done',1799408321.3468113,1799408321.9716222,1799408321.9716222,1,0,NULL,'http://127.0.0.1:21621/browse/OPS-1',NULL,CAST('{"kind":"ticket","reason":"Approval needed. Return broken to service? It had a hardware fault.","destination":"tickets","topic":"ticket","family":"node"}' AS BLOB));
INSERT INTO "actions" VALUES(19,9,'to/oncall','page','page','done',1799408321.7943499,1799408327.5916674,1799408327.5916674,2,0,NULL,'',NULL,CAST('{"kind":"page","reason":"Several nodes of rack-7 failed together. They share topology.kubernetes.io/rack=rack-7, so check its cooling, power and switch.","destination":"oncall","topic":"page","family":"group"}' AS BLOB));
INSERT INTO "actions" VALUES(20,6,'node','cordon','','done',1799408321.806577,1799408322.1368666,1799408322.1368666,1,0,NULL,'',NULL,CAST('{"kind":"cordon","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected"}' AS BLOB));
INSERT INTO "actions" VALUES(21,7,'node','cordon','','done',1799408321.806577,1799408322.47104,1799408322.47104,1,0,NULL,'',NULL,CAST('{"kind":"cordon","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected"}' AS BLOB));
INSERT INTO "actions" VALUES(22,8,'node','cordon','','done',1799408321.806577,1799408322.1368666,1799408322.1368666,1,0,NULL,'',NULL,CAST('{"kind":"cordon","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected"}' AS BLOB));
INSERT INTO "actions" VALUES(23,10,'to/oncall','page','page','done',1799408321.8512478,1799408322.7931802,1799408322.7931802,1,0,NULL,'',NULL,CAST('{"kind":"page","reason":"EtcdNoLeader: No runbook matches","destination":"oncall","topic":"page","family":"EtcdNoLeader"}' AS BLOB));
INSERT INTO "actions" VALUES(24,11,'to/tickets','ticket','ticket','done',1799408321.8512478,1799408323.2388547,1799408323.2388547,1,0,NULL,'http://127.0.0.1:21621/browse/OPS-4',NULL,CAST('{"kind":"ticket","reason":"DiskFillingUp: No runbook matches","destination":"tickets","topic":"ticket","family":"DiskFillingUp"}' AS BLOB));
INSERT INTO "actions" VALUES(25,6,'drain','drain','3','done',1799408322.1472673,1799408323.3426881,1799408323.3426881,1,0,NULL,'no job is left on the node',NULL,CAST('{"kind":"drain","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","topic":"3"}' AS BLOB));
INSERT INTO "actions" VALUES(26,6,'to/tickets','ticket','ticket','done',1799408322.1472673,1799408323.8421276,1799408323.8421276,1,0,NULL,'http://127.0.0.1:21621/browse/OPS-5',NULL,CAST('{"kind":"ticket","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","destination":"tickets","topic":"ticket","family":"GpuXidFatal"}' AS BLOB));
INSERT INTO "actions" VALUES(27,8,'drain','drain','3','done',1799408322.1472673,1799408323.3426881,1799408323.3426881,1,0,NULL,'no job is left on the node',NULL,CAST('{"kind":"drain","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","topic":"3"}' AS BLOB));
INSERT INTO "actions" VALUES(28,8,'to/tickets','ticket','ticket','done',1799408322.1472673,1799408323.8421276,1799408323.8421276,1,0,NULL,'http://127.0.0.1:21621/browse/OPS-6',NULL,CAST('{"kind":"ticket","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","destination":"tickets","topic":"ticket","family":"GpuXidFatal"}' AS BLOB));
INSERT INTO "actions" VALUES(29,12,'to/oncall','page','page','done',1799408322.1730583,1799408323.653121,1799408323.653121,1,0,NULL,'',NULL,CAST('{"kind":"page","reason":"ErrorBudgetBurn: An error budget is burning fast","destination":"oncall","topic":"page","family":"ErrorBudgetBurn"}' AS BLOB));
INSERT INTO "actions" VALUES(30,7,'drain','drain','3','done',1799408322.4745154,1799408323.9027252,1799408323.9027252,1,0,NULL,'no job is left on the node',NULL,CAST('{"kind":"drain","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","topic":"3"}' AS BLOB));
INSERT INTO "actions" VALUES(31,7,'to/tickets','ticket','ticket','done',1799408322.4745154,1799408324.1775942,1799408324.1775942,1,0,NULL,'http://127.0.0.1:21621/browse/OPS-7',NULL,CAST('{"kind":"ticket","reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","destination":"tickets","topic":"ticket","family":"GpuXidFatal"}' AS BLOB));
INSERT INTO "actions" VALUES(32,16,'to/oncall','page','page','folded',1799408322.5111671,1799408322.5111671,1799408322.8697798,0,0,NULL,'listed in incident 20',20,CAST('{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}' AS BLOB));
INSERT INTO "actions" VALUES(33,15,'to/oncall','page','page','folded',1799408322.5111671,1799408322.5111671,1799408322.8697798,0,0,NULL,'listed in incident 20',20,CAST('{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}' AS BLOB));
INSERT INTO "actions" VALUES(34,14,'to/oncall','page','page','folded',1799408322.5111671,1799408322.5111671,1799408322.8697798,0,0,NULL,'listed in incident 20',20,CAST('{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}' AS BLOB));
INSERT INTO "actions" VALUES(35,13,'to/oncall','page','page','folded',1799408322.5111671,1799408322.5111671,1799408322.8697798,0,0,NULL,'listed in incident 20',20,CAST('{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}' AS BLOB));
INSERT INTO "actions" VALUES(36,19,'to/oncall','page','page','folded',1799408322.5111671,1799408322.5111671,1799408322.8697798,0,0,NULL,'listed in incident 20',20,CAST('{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}' AS BLOB));
INSERT INTO "actions" VALUES(37,18,'to/oncall','page','page','folded',1799408322.5111671,1799408322.5111671,1799408322.8697798,0,0,NULL,'listed in incident 20',20,CAST('{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}' AS BLOB));
INSERT INTO "actions" VALUES(38,17,'to/oncall','page','page','folded',1799408322.5111671,1799408322.5111671,1799408322.8697798,0,0,NULL,'listed in incident 20',20,CAST('{"kind":"page","reason":"SwitchDown: No runbook matches","destination":"oncall","topic":"page","family":"SwitchDown"}' AS BLOB));
INSERT INTO "actions" VALUES(39,20,'to/oncall','page','page','done',1799408322.8697798,1799408327.1344612,1799408327.1344612,2,0,NULL,'',NULL,CAST('{"kind":"page","reason":"Alert storm: SwitchDown. Each has its own incident; they are listed here so that you are told once.","destination":"oncall","topic":"page","family":"storm"}' AS BLOB));
INSERT INTO "actions" VALUES(40,21,'','page','','skipped',1799408327.41066,1799408327.41066,1799408327.41066,0,0,NULL,'one page lists all the held cordons',NULL,CAST('{"kind":"page","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","skipped":"one page lists all the held cordons"}' AS BLOB));
INSERT INTO "actions" VALUES(41,21,'to/tickets','ticket','ticket','done',1799408327.41066,1799408328.5757885,1799408328.5757885,1,0,NULL,'http://127.0.0.1:21621/browse/OPS-8',NULL,CAST('{"kind":"ticket","reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","destination":"tickets","topic":"ticket","family":"GpuThermalHeadroomCritical"}' AS BLOB));
INSERT INTO "actions" VALUES(42,22,'to/oncall','page','page','done',1799408327.4303951,1799408331.9561386,1799408331.9561386,2,0,NULL,'',NULL,CAST('{"kind":"page","reason":"Faulty nodes are still in service, because their cordons are held. Node actions are paused. They go ahead, the worst first, when there is room. Approving this incident cordons all that are held by then, past the guards.","destination":"oncall","topic":"page","family":"hold"}' AS BLOB));
INSERT INTO "actions" VALUES(43,23,'to/tickets','ticket','ticket','failed',1799408332.2102869,1799408332.4534776,1799408332.4534776,1,1,1799408332.4534776,'Jira answered 403 Forbidden: injected fault',NULL,CAST('{"kind":"ticket","reason":"FanSlow: No runbook matches","destination":"tickets","topic":"ticket","family":"FanSlow"}' AS BLOB));
INSERT INTO "actions" VALUES(44,24,'to/hook','notify','notify','done',1799408332.4626906,1799408332.7504151,1799408332.7504151,1,0,NULL,'',NULL,CAST('{"kind":"notify","reason":"Deliveries to tickets are failing. Jira answered 403 Forbidden: injected fault","destination":"hook","topic":"notify","family":"system"}' AS BLOB));
INSERT INTO "actions" VALUES(45,26,'to/oncall','page','page','pending',1799408332.9532628,1799408334.1066625,NULL,1,1,1799408333.2195671,'PagerDuty answered 503 Service Unavailable: injected fault',NULL,CAST('{"kind":"page","reason":"CoolantLeak: No runbook matches","destination":"oncall","topic":"page","family":"CoolantLeak"}' AS BLOB));
INSERT INTO "actions" VALUES(46,25,'to/tickets','ticket','ticket','running',1799408332.9532628,1799408363.0545201,NULL,1,0,NULL,'',NULL,CAST('{"kind":"ticket","reason":"CertificateExpiring: No runbook matches","destination":"tickets","topic":"ticket","family":"CertificateExpiring"}' AS BLOB));
INSERT INTO "actions" VALUES(47,27,'node','cordon','','running',1799408333.1760612,1799408343.1794329,NULL,1,0,NULL,'',NULL,CAST('{"kind":"cordon","reason":"Taken out by admin: suspect NIC"}' AS BLOB));
INSERT INTO "actions" VALUES(48,5,'node','uncordon','','pending',1799408333.2019815,1799408333.2019815,NULL,0,0,NULL,'',NULL,CAST('{"kind":"uncordon","reason":"Released by admin"}' AS BLOB));
INSERT INTO "actions" VALUES(49,28,'to/sample destination','verify','sample topic','skipped',1799408333.4471681,1799408333.4471681,1799408333.4471681,0,0,NULL,'sample skipped',NULL,CAST('{"kind":"verify","reason":"sample reason","skipped":"sample skipped","destination":"sample destination","verb":"update","topic":"sample topic","family":"sample family","include":["suspect_jobs"],"keep_open":true,"drill":"sample drill","scope":"sample scope"}' AS BLOB));
INSERT INTO "actions" VALUES(50,12,'freeze','freeze','','pending',1799408333.4471681,1799408333.4471681,NULL,0,0,NULL,'',NULL,CAST('{"kind":"freeze","reason":"the budget is burning","scope":"burning"}' AS BLOB));
INSERT INTO "actions" VALUES(51,12,'freeze','thaw','','pending',1799408333.4471681,1799408333.4471681,NULL,0,0,NULL,'',NULL,CAST('{"kind":"thaw","reason":"the burn has ended","scope":"recovered"}' AS BLOB));
INSERT INTO "actions" VALUES(52,12,'to/hook','notify','notify','new',1799408333.4471681,1799408333.4471681,NULL,0,0,NULL,'',NULL,CAST('{"kind":"notify","reason":"the budget is burning","destination":"hook","topic":"notify"}' AS BLOB));
INSERT INTO "actions" VALUES(53,4,'node','disown','','pending',1799408333.4471681,1799408333.4471681,NULL,0,0,NULL,'',NULL,CAST('{"kind":"disown","reason":"stale labels"}' AS BLOB));
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0004');
CREATE TABLE budgets (
	slo TEXT NOT NULL, 
	state BLOB NOT NULL, 
	PRIMARY KEY (slo)
);
INSERT INTO "budgets" VALUES('burnwarden-cordon-fast',CAST('{"objective":{"name":"burnwarden-cordon-fast","title":"Cordons within 5 seconds","scope":"burnwarden","owner":"reliability","kind":"reliability","consequence":"freeze","unit":"cordons","by_time":false,"target":0.99,"window":"28d","definition":"3b0b151e802cb7ae","in_flight":0,"grain":5.0},"reading":{"start":1796989085.0,"until":1799408285.0,"end":1799408285.0,"good":0.0,"total":0.0,"excluded_bad":0.0,"covered":0.0,"as_of":null},"good":0.0,"bad":0.0,"total":0.0,"pending":0.0,"spent":null,"coverage":0.0,"burn_rate":null,"exhausted_in":null,"state":"unknown","reason":"no data in its window","stale_at":0,"problem":"","ticket":false,"thaw_coverage":0.0,"edits":[],"checked_at":1799408328.9443996,"announced":[]}' AS BLOB));
INSERT INTO "budgets" VALUES('burnwarden-cordon-late',CAST('{"objective":{"name":"burnwarden-cordon-late","title":"Cordons within a minute","scope":"burnwarden","owner":"reliability","kind":"reliability","consequence":"freeze","unit":"cordons","by_time":false,"target":0.999,"window":"28d","definition":"cc30135be3556d2a","in_flight":0,"grain":5.0},"reading":{"start":1796989085.0,"until":1799408285.0,"end":1799408285.0,"good":0.0,"total":0.0,"excluded_bad":0.0,"covered":0.0,"as_of":null},"good":0.0,"bad":0.0,"total":0.0,"pending":0.0,"spent":null,"coverage":0.0,"burn_rate":null,"exhausted_in":null,"state":"unknown","reason":"no data in its window","stale_at":0,"problem":"","ticket":false,"thaw_coverage":0,"edits":[],"checked_at":1799408328.998134,"announced":[]}' AS BLOB));
INSERT INTO "budgets" VALUES('node-readiness',CAST('{"objective":{"name":"node-readiness","title":"GPU nodes ready","scope":"cluster","owner":"reliability","kind":"reliability","consequence":"freeze","unit":"node-minutes","by_time":false,"target":0.99,"window":"28d","definition":"8a18f774a85e7727","in_flight":0,"grain":60.0},"reading":{"start":1796989080.0,"until":1799408280.0,"end":1799408280.0,"good":0.0,"total":0.0,"excluded_bad":0.0,"covered":0.0,"as_of":null},"good":0.0,"bad":0.0,"total":0.0,"pending":0.0,"spent":null,"coverage":0.0,"burn_rate":null,"exhausted_in":null,"state":"unknown","reason":"no data in its window","stale_at":0,"problem":"","ticket":false,"thaw_coverage":0,"edits":[],"checked_at":1799408329.4913025,"announced":[]}' AS BLOB));
INSERT INTO "budgets" VALUES('sample name',CAST('{"objective":{"name":"sample name","title":"sample title","scope":"sample scope","owner":"sample owner","kind":"sample kind","consequence":"sample consequence","unit":"sample unit","by_time":true,"target":0.1875,"window":"sample window","definition":"sample definition","in_flight":0.28125,"grain":0.15625},"reading":{"start":0.15625,"until":0.15625,"end":0.09375,"good":0.125,"total":0.15625,"excluded_bad":0.375,"covered":0.21875,"as_of":0.15625},"good":0.125,"bad":0.09375,"total":0.15625,"pending":0.21875,"spent":0.15625,"coverage":0.25,"burn_rate":0.28125,"exhausted_in":0.375,"state":"warning","reason":"sample reason","stale_at":1799407741.5,"problem":"sample problem","ticket":true,"thaw_coverage":0.40625,"edits":[{"at":0.0625,"text":"sample text"}],"checked_at":1799407743.5,"announced":["freeze"]}' AS BLOB));
CREATE TABLE drill_runs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	drill TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	state TEXT NOT NULL, 
	started_at DOUBLE NOT NULL, 
	ended_at DOUBLE, 
	leased_until DOUBLE NOT NULL, 
	claims INTEGER NOT NULL, 
	run BLOB NOT NULL
);
INSERT INTO "drill_runs" VALUES(1,'capacity','','skipped',1799408318.6819964,1799408318.6819964,1799408348.7026393,1,CAST('{"drill":"capacity","kind":"capacity","by":"admin","label":"capacity-6345e9447e44","state":"skipped","started_at":1799408318.6819963,"stopped_at":1799408318.6819963,"ended_at":1799408318.6819963,"reason":"there is no canary: no GPU node is labelled burnwarden/canary=true"}' AS BLOB));
INSERT INTO "drill_runs" VALUES(2,'sample drill','sample subject','skipped',1799407743.5,1799407741.5,1799408333.4471681,1,CAST('{"id":1002,"drill":"sample drill","kind":"gate","by":"sample by","label":"sample label","state":"skipped","subject":"sample subject","subject_label":"sample subject_label","started_at":1799407743.5,"deadline":0.25,"stopped_at":1799407743.5,"ended_at":1799407741.5,"reason":"sample reason","broken_hop":"sample broken_hop","mend":"sample mend","hops":[{"name":"sample name","allowed":0.21875,"state":"skipped","started_at":1799407743.5,"ended_at":1799407741.5,"detail":"sample detail","mend":"sample mend"}],"alert":{"sample alert":"sample alert"},"signals":[{"metric":"sample metric","labels":{"sample labels":"sample labels"},"first":0.15625,"then":0.125}],"expect":["ticket"],"destinations":["sample destinations"],"pages":true,"rule_labels":{"sample rule_labels":"sample rule_labels"},"rule_delay":0.3125,"incident":1008,"offsets":[0.21875],"dipped_to":0.28125}' AS BLOB));
CREATE TABLE drill_standings (
	drill TEXT NOT NULL, 
	known_since DOUBLE NOT NULL, 
	proven_at DOUBLE, 
	failures INTEGER NOT NULL, 
	PRIMARY KEY (drill)
);
INSERT INTO "drill_standings" VALUES('budget-burn',1799408317.8029511,NULL,0);
INSERT INTO "drill_standings" VALUES('capacity',1799408317.8029511,NULL,0);
INSERT INTO "drill_standings" VALUES('thermal-gate',1799408317.8029511,NULL,0);
CREATE TABLE exclusions (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	slo TEXT NOT NULL, 
	starts_at DOUBLE NOT NULL, 
	ends_at DOUBLE NOT NULL, 
	reason TEXT NOT NULL, 
	author TEXT NOT NULL, 
	made_at DOUBLE NOT NULL, 
	withdrawn_at DOUBLE, 
	withdrawn_by TEXT
);
INSERT INTO "exclusions" VALUES(1,'burnwarden-cordon-fast',1799401122.531,1799404722.531,'power test','admin',1799408325.4043219,NULL,NULL);
CREATE TABLE faults (
	incident_id BIGINT NOT NULL, 
	number INTEGER NOT NULL, 
	node TEXT NOT NULL, 
	pool TEXT NOT NULL, 
	domain TEXT NOT NULL, 
	gpus INTEGER NOT NULL, 
	runbook TEXT NOT NULL, 
	cause TEXT NOT NULL, 
	kills_jobs BOOLEAN NOT NULL, 
	started_at DOUBLE NOT NULL, 
	detected_at DOUBLE NOT NULL, 
	ended_at DOUBLE, 
	PRIMARY KEY (incident_id, number)
);
INSERT INTO "faults" VALUES(2,1,'draining','NVIDIA-H100-80GB-HBM3','',8,'gpu-thermal','thermal',0,1799408319.051,1799408319.3140981,NULL);
INSERT INTO "faults" VALUES(3,1,'soaking','NVIDIA-H100-80GB-HBM3','',8,'gpu-thermal','thermal',0,1799408319.051,1799408319.3140981,1799408321.198);
INSERT INTO "faults" VALUES(1,1,'broken','NVIDIA-H100-80GB-HBM3','',8,'xid-fallen-off-bus','xid',1,1799408319.051,1799408319.3140981,1799408321.198);
INSERT INTO "faults" VALUES(6,1,'rack-a','NVIDIA-H100-80GB-HBM3','rack-7',8,'xid-fallen-off-bus','xid',1,1799408321.367,1799408321.5362129,NULL);
INSERT INTO "faults" VALUES(7,1,'rack-b','NVIDIA-H100-80GB-HBM3','rack-7',8,'xid-fallen-off-bus','xid',1,1799408321.367,1799408321.5362129,NULL);
INSERT INTO "faults" VALUES(8,1,'rack-c','NVIDIA-H100-80GB-HBM3','rack-7',8,'xid-fallen-off-bus','xid',1,1799408321.367,1799408321.5362129,NULL);
INSERT INTO "faults" VALUES(21,1,'blocked','NVIDIA-H100-80GB-HBM3','',8,'gpu-thermal','thermal',0,1799408326.692,1799408327.042,NULL);
CREATE TABLE freezes (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	scope TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	cause TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	author TEXT NOT NULL, 
	started_at DOUBLE NOT NULL, 
	expires_at DOUBLE, 
	ended_at DOUBLE, 
	ended_by TEXT DEFAULT '' NOT NULL, 
	end_reason TEXT DEFAULT '' NOT NULL
);
INSERT INTO "freezes" VALUES(1,'frozen','manual','quarter end','quarter end','admin',1799408323.0558643,1799451523.0558643,NULL,'','');
INSERT INTO "freezes" VALUES(2,'excepted','manual','quarter end','quarter end','admin',1799408323.6155927,1799451523.6155927,NULL,'','');
INSERT INTO "freezes" VALUES(3,'thawed','manual','quarter end','quarter end','admin',1799408324.0367603,1799451524.0367603,1799408324.9247618,'admin','quarter closed');
CREATE TABLE incidents (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	latest_of TEXT, 
	kind TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	runbook TEXT NOT NULL, 
	opened_at DOUBLE NOT NULL, 
	closed_at DOUBLE, 
	due_at DOUBLE, 
	live BOOLEAN NOT NULL, 
	attention BOOLEAN NOT NULL, 
	drill BOOLEAN NOT NULL, 
	phase TEXT, 
	urgency INTEGER NOT NULL, 
	group_id BIGINT, 
	state BLOB NOT NULL, 
	CONSTRAINT open_incident_is_latest CHECK (closed_at IS NOT NULL OR latest_of IS NOT NULL)
);
INSERT INTO "incidents" VALUES(1,'node/broken','node','broken','critical','xid-fallen-off-bus',1799408319.3140981,NULL,1799494720.159776,1,1,0,'out',14,NULL,CAST('{"key":"node/broken","kind":"node","subject":"broken","title":"GpuXidFatal on broken","severity":"critical","runbook":"xid-fallen-off-bus","opened_at":1799408319.3140981,"due_at":1799494720.159776,"alerts":{"81bb0e3362c8b148":{"labels":{"alertname":"GpuXidFatal","Hostname":"broken","xid":"79","severity":"critical"},"runbook":"xid-fallen-off-bus","starts_at":1799408319.051,"since":1799408319.3140981,"ends_at":1799408321.198,"ended_at":1799408321.3468113,"url":"http://prometheus.invalid/graph"}},"steps":["xid-fallen-off-bus:cordon:1","xid-fallen-off-bus:drain:1","xid-fallen-off-bus:ticket:1"],"asks":{"release":"Return broken to service? It had a hardware fault."},"waits":["fresh, healthy data (the health query returned no fresh data)"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"626d8638-fa9b-45b7-9b19-525a92b8ce81","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","strikes":[{"at":1799408319.3140981,"cause":"xid","detail":"GpuXidFatal (xid 79)"}],"struck":true,"rounds":4},"cordon":{"phase":"out","since":1799408320.159776,"reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","cause":"xid","kills_jobs":true,"runbooks":["xid-fallen-off-bus"],"attended_at":1799408320.159776,"asked_at":1799408319.3140981,"was_out":true,"outage":{"number":2,"cause":"xid","fault_at":1799408319.051,"detected_at":1799408319.3140981,"admitted_at":1799408319.5755706,"started_at":1799408320.159776,"drained_at":1799408321.0353935},"drain":{"round":3,"evict":true,"deadline":1799451520.159776,"inspected":true,"done":true},"evidence":{"round":4,"since":1799408321.3468113,"soak":1800.0,"checking":true,"checked_at":1799408321.759931,"detail":"the health query returned no fresh data"}},"opening":[[1799408319.3140981,"alertmanager","alert","GpuXidFatal (xid 79) fired; runbook xid-fallen-off-bus"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(2,'node/draining','node','draining','critical','gpu-thermal',1799408319.3140981,NULL,1799451520.159776,1,1,0,'out',4,NULL,CAST('{"key":"node/draining","kind":"node","subject":"draining","title":"GpuThermalHeadroomCritical on draining","severity":"critical","runbook":"gpu-thermal","opened_at":1799408319.3140981,"due_at":1799451520.159776,"alerts":{"9523665db0798f4b":{"labels":{"alertname":"GpuThermalHeadroomCritical","Hostname":"draining","gpu":"3","severity":"critical"},"runbook":"gpu-thermal","starts_at":1799408319.051,"since":1799408319.3140981,"url":"http://prometheus.invalid/graph"}},"steps":["gpu-thermal:cordon:1","gpu-thermal:page:1","gpu-thermal:drain:1","gpu-thermal:ticket:1"],"asks":{"evict":"Evict Job default/pretrain (8 GPUs on 1 node): 8 GPUs in all?"},"waits":["its alerts to end","1 workloads to end"],"threads":[{"destination":"oncall","channel":"page","topic":"page","causes":["gpu-thermal:page:1"]},{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"1cfb0e78-cf40-43ef-b676-895c8d7795bd","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","strikes":[{"at":1799408319.3140981,"cause":"thermal","detail":"GpuThermalHeadroomCritical (gpu 3)"}],"struck":true,"faults":[{"number":1,"runbook":"gpu-thermal","cause":"thermal","started_at":1799408319.051,"detected_at":1799408319.3140981}],"rounds":3},"cordon":{"phase":"out","since":1799408320.159776,"reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","cause":"thermal","runbooks":["gpu-thermal"],"attended_at":1799408320.159776,"asked_at":1799408319.3140981,"was_out":true,"outage":{"number":2,"cause":"thermal","fault_at":1799408319.051,"detected_at":1799408319.3140981,"admitted_at":1799408319.5755706,"started_at":1799408320.159776},"drain":{"round":3,"deadline":1799451520.159776,"workloads":[{"kind":"Job","name":"default/pretrain","gpus":8,"nodes":1,"started_at":1799408296.0,"batch":true}],"inspected":true}},"opening":[[1799408319.3140981,"alertmanager","alert","GpuThermalHeadroomCritical (gpu 3) fired; runbook gpu-thermal"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(3,'node/soaking','node','soaking','critical','gpu-thermal',1799408319.3140981,NULL,1799494720.159776,1,0,0,'out',4,NULL,CAST('{"key":"node/soaking","kind":"node","subject":"soaking","title":"GpuThermalHeadroomCritical on soaking","severity":"critical","runbook":"gpu-thermal","opened_at":1799408319.3140981,"due_at":1799494720.159776,"alerts":{"7a500bdd09f66a95":{"labels":{"alertname":"GpuThermalHeadroomCritical","Hostname":"soaking","gpu":"3","severity":"critical"},"runbook":"gpu-thermal","starts_at":1799408319.051,"since":1799408319.3140981,"ends_at":1799408321.198,"ended_at":1799408321.3468113,"url":"http://prometheus.invalid/graph"}},"steps":["gpu-thermal:cordon:1","gpu-thermal:page:1","gpu-thermal:drain:1","gpu-thermal:ticket:1"],"waits":["fresh, healthy data (the health query returned no fresh data)"],"threads":[{"destination":"oncall","channel":"page","topic":"page","causes":["gpu-thermal:page:1"]},{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"8cd6d1c6-58ee-4a41-9156-f7a7855aa3f7","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","strikes":[{"at":1799408319.3140981,"cause":"thermal","detail":"GpuThermalHeadroomCritical (gpu 3)"}],"struck":true,"rounds":4},"cordon":{"phase":"out","since":1799408320.159776,"reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","cause":"thermal","runbooks":["gpu-thermal"],"attended_at":1799408320.159776,"asked_at":1799408319.3140981,"was_out":true,"outage":{"number":2,"cause":"thermal","fault_at":1799408319.051,"detected_at":1799408319.3140981,"admitted_at":1799408319.5755706,"started_at":1799408320.159776,"drained_at":1799408321.0353935},"drain":{"round":3,"deadline":1799451520.159776,"inspected":true,"done":true},"evidence":{"round":4,"since":1799408321.3468113,"soak":1800.0,"checking":true,"checked_at":1799408322.031063,"detail":"the health query returned no fresh data"}},"opening":[[1799408319.3140981,"alertmanager","alert","GpuThermalHeadroomCritical (gpu 3) fired; runbook gpu-thermal"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(4,'node/held','node','held','info','',1799408319.7613201,NULL,1800013120.7704067,1,0,0,'out',100,NULL,CAST('{"key":"node/held","kind":"node","subject":"held","title":"held: Held out by admin: a new cable is on order","opened_at":1799408319.76132,"due_at":1800013120.7704067,"waits":["admin to release it"],"node":{"uid":"c48ae020-cf68-4bfd-aa91-b098442c45a7","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","rounds":1},"cordon":{"phase":"out","since":1799408320.7704067,"reason":"Held out by admin: a new cable is on order","cause":"manual","ordered_by":"admin","kept_by":"admin","attended_at":1799408320.7704067,"asked_at":1799408319.76132,"was_out":true,"outage":{"number":1,"cause":"manual","fault_at":1799408319.9271429,"detected_at":1799408319.9271429,"admitted_at":1799408319.9271429,"started_at":1799408320.7704067}},"opening":[[1799408319.76132,"admin","held","Held out: a new cable is on order"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(5,'node/releasing','node','releasing','info','',1799408319.9612923,NULL,NULL,1,0,0,'releasing',100,NULL,CAST('{"key":"node/releasing","kind":"node","subject":"releasing","title":"releasing: Held out by admin: firmware update","opened_at":1799408319.9612923,"node":{"uid":"9a8d1445-8652-4145-b433-eaf0bda0a851","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","rounds":1},"cordon":{"phase":"releasing","since":1799408333.2019815,"reason":"Held out by admin: firmware update","cause":"manual","ordered_by":"admin","released_by":"admin","attended_at":1799408333.2019815,"asked_at":1799408319.9612923,"was_out":true,"outage":{"number":1,"cause":"manual","fault_at":1799408320.190439,"detected_at":1799408320.190439,"admitted_at":1799408320.190439,"started_at":1799408321.006731}},"opening":[[1799408319.9612923,"admin","held","Held out: firmware update"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(6,'node/rack-a','node','rack-a','critical','xid-fallen-off-bus',1799408321.5362129,NULL,1799494722.1472673,1,0,0,'out',14,9,CAST('{"key":"node/rack-a","kind":"node","subject":"rack-a","title":"GpuXidFatal on rack-a","severity":"critical","runbook":"xid-fallen-off-bus","opened_at":1799408321.536213,"due_at":1799494722.1472673,"alerts":{"cc21dffb35ea55b4":{"labels":{"alertname":"GpuXidFatal","Hostname":"rack-a","xid":"79","severity":"critical"},"runbook":"xid-fallen-off-bus","starts_at":1799408321.367,"since":1799408321.536213,"url":"http://prometheus.invalid/graph"}},"steps":["xid-fallen-off-bus:cordon:1","xid-fallen-off-bus:drain:1","xid-fallen-off-bus:ticket:1"],"waits":["its alerts to end"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"7bf55fc0-0daf-4d24-bb78-b2803af7aa1e","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","domain":"rack-7","faults":[{"number":1,"runbook":"xid-fallen-off-bus","cause":"xid","kills_jobs":true,"started_at":1799408321.367,"detected_at":1799408321.536213}],"rounds":3},"cordon":{"phase":"out","since":1799408322.1472673,"reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","cause":"xid","kills_jobs":true,"runbooks":["xid-fallen-off-bus"],"attended_at":1799408322.1472673,"asked_at":1799408321.536213,"was_out":true,"outage":{"number":2,"cause":"xid","fault_at":1799408321.367,"detected_at":1799408321.536213,"admitted_at":1799408321.806577,"started_at":1799408322.1472673,"drained_at":1799408323.3661065},"drain":{"round":3,"evict":true,"deadline":1799451522.1472673,"inspected":true,"done":true}},"group":9,"opening":[[1799408321.536213,"alertmanager","alert","GpuXidFatal (xid 79) fired; runbook xid-fallen-off-bus"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(7,'node/rack-b','node','rack-b','critical','xid-fallen-off-bus',1799408321.5362129,NULL,1799494722.4745154,1,0,0,'out',14,9,CAST('{"key":"node/rack-b","kind":"node","subject":"rack-b","title":"GpuXidFatal on rack-b","severity":"critical","runbook":"xid-fallen-off-bus","opened_at":1799408321.536213,"due_at":1799494722.4745154,"alerts":{"8deb67afc0a7b47d":{"labels":{"alertname":"GpuXidFatal","Hostname":"rack-b","xid":"79","severity":"critical"},"runbook":"xid-fallen-off-bus","starts_at":1799408321.367,"since":1799408321.536213,"url":"http://prometheus.invalid/graph"}},"steps":["xid-fallen-off-bus:cordon:1","xid-fallen-off-bus:drain:1","xid-fallen-off-bus:ticket:1"],"waits":["its alerts to end"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"945c4169-3830-4947-891d-96ece4681dd3","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","domain":"rack-7","faults":[{"number":1,"runbook":"xid-fallen-off-bus","cause":"xid","kills_jobs":true,"started_at":1799408321.367,"detected_at":1799408321.536213}],"rounds":3},"cordon":{"phase":"out","since":1799408322.4745154,"reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","cause":"xid","kills_jobs":true,"runbooks":["xid-fallen-off-bus"],"attended_at":1799408322.4745154,"asked_at":1799408321.536213,"was_out":true,"outage":{"number":2,"cause":"xid","fault_at":1799408321.367,"detected_at":1799408321.536213,"admitted_at":1799408321.806577,"started_at":1799408322.4745154,"drained_at":1799408323.9034994},"drain":{"round":3,"evict":true,"deadline":1799451522.4745154,"inspected":true,"done":true}},"group":9,"opening":[[1799408321.536213,"alertmanager","alert","GpuXidFatal (xid 79) fired; runbook xid-fallen-off-bus"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(8,'node/rack-c','node','rack-c','critical','xid-fallen-off-bus',1799408321.5362129,NULL,1799494722.1472673,1,0,0,'out',14,9,CAST('{"key":"node/rack-c","kind":"node","subject":"rack-c","title":"GpuXidFatal on rack-c","severity":"critical","runbook":"xid-fallen-off-bus","opened_at":1799408321.536213,"due_at":1799494722.1472673,"alerts":{"5aaa965a63a8445a":{"labels":{"alertname":"GpuXidFatal","Hostname":"rack-c","xid":"79","severity":"critical"},"runbook":"xid-fallen-off-bus","starts_at":1799408321.367,"since":1799408321.536213,"url":"http://prometheus.invalid/graph"}},"steps":["xid-fallen-off-bus:cordon:1","xid-fallen-off-bus:drain:1","xid-fallen-off-bus:ticket:1"],"waits":["its alerts to end"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"08d3bf04-1ae1-4396-802c-d6ccdbd012a1","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","domain":"rack-7","faults":[{"number":1,"runbook":"xid-fallen-off-bus","cause":"xid","kills_jobs":true,"started_at":1799408321.367,"detected_at":1799408321.536213}],"rounds":3},"cordon":{"phase":"out","since":1799408322.1472673,"reason":"GpuXidFatal (xid 79): XID that needs the host restarted or inspected","cause":"xid","kills_jobs":true,"runbooks":["xid-fallen-off-bus"],"attended_at":1799408322.1472673,"asked_at":1799408321.536213,"was_out":true,"outage":{"number":2,"cause":"xid","fault_at":1799408321.367,"detected_at":1799408321.536213,"admitted_at":1799408321.806577,"started_at":1799408322.1472673,"drained_at":1799408323.3661065},"drain":{"round":3,"evict":true,"deadline":1799451522.1472673,"inspected":true,"done":true}},"group":9,"opening":[[1799408321.536213,"alertmanager","alert","GpuXidFatal (xid 79) fired; runbook xid-fallen-off-bus"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(9,'group/rack-7','group','rack-7','critical','',1799408321.7943499,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"group/rack-7","kind":"group","subject":"rack-7","title":"Several nodes of rack-7 failed together","detail":"They share topology.kubernetes.io/rack=rack-7, so check its cooling, power and switch.","severity":"critical","opened_at":1799408321.79435,"steps":["report:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"members":3,"tallied_at":1799408322.56033,"grew_at":1799408321.79435,"opening":[[1799408321.79435,"burnwarden","reported","Several nodes of rack-7 failed together. They share topology.kubernetes.io/rack=rack-7, so check its cooling, power and switch."]]}' AS BLOB));
INSERT INTO "incidents" VALUES(10,'alert/245463f5b7598a8e','alert','EtcdNoLeader','critical','default-page',1799408321.8512478,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"alert/245463f5b7598a8e","kind":"alert","subject":"EtcdNoLeader","title":"EtcdNoLeader","severity":"critical","runbook":"default-page","opened_at":1799408321.8512478,"alerts":{"245463f5b7598a8e":{"labels":{"alertname":"EtcdNoLeader","severity":"critical"},"runbook":"default-page","starts_at":1799408321.569,"since":1799408321.8512478,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408321.8512478,"alertmanager","alert","EtcdNoLeader fired; runbook default-page"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(11,'alert/b8db5e48e195003a','alert','DiskFillingUp','warning','default-ticket',1799408321.8512478,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"alert/b8db5e48e195003a","kind":"alert","subject":"DiskFillingUp","title":"DiskFillingUp","severity":"warning","runbook":"default-ticket","opened_at":1799408321.8512478,"alerts":{"b8db5e48e195003a":{"labels":{"alertname":"DiskFillingUp","severity":"warning"},"runbook":"default-ticket","starts_at":1799408321.569,"since":1799408321.8512478,"url":"http://prometheus.invalid/graph"}},"steps":["default-ticket:ticket:1"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"opening":[[1799408321.8512478,"alertmanager","alert","DiskFillingUp fired; runbook default-ticket"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(12,'slo/job-success','slo','job-success','critical','budget-burn-fast',1799408322.1730583,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"slo/job-success","kind":"slo","subject":"job-success","title":"ErrorBudgetBurn on job-success","severity":"critical","runbook":"budget-burn-fast","opened_at":1799408322.1730583,"alerts":{"0c7a97c4e30ec239":{"labels":{"alertname":"ErrorBudgetBurn","slo":"job-success","severity":"critical"},"runbook":"budget-burn-fast","starts_at":1799408321.88,"since":1799408322.1730583,"url":"http://prometheus.invalid/graph"}},"steps":["budget-burn-fast:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page","causes":["budget-burn-fast:page:1"]}],"frozen":["burning"],"opening":[[1799408322.1730583,"alertmanager","alert","ErrorBudgetBurn fired; runbook budget-burn-fast"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(13,'alert/7bae7fd14bf246ed','alert','SwitchDown','critical','default-page',1799408322.5111671,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"alert/7bae7fd14bf246ed","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408322.511167,"alerts":{"7bae7fd14bf246ed":{"labels":{"alertname":"SwitchDown","switch":"3","severity":"critical"},"runbook":"default-page","starts_at":1799408322.191,"since":1799408322.511167,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408322.511167,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(14,'alert/7bb07fd14bf2c9c4','alert','SwitchDown','critical','default-page',1799408322.5111671,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"alert/7bb07fd14bf2c9c4","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408322.511167,"alerts":{"7bb07fd14bf2c9c4":{"labels":{"alertname":"SwitchDown","switch":"2","severity":"critical"},"runbook":"default-page","starts_at":1799408322.191,"since":1799408322.511167,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408322.511167,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(15,'alert/7bb47fd14bf6b29b','alert','SwitchDown','critical','default-page',1799408322.5111671,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"alert/7bb47fd14bf6b29b","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408322.511167,"alerts":{"7bb47fd14bf6b29b":{"labels":{"alertname":"SwitchDown","switch":"1","severity":"critical"},"runbook":"default-page","starts_at":1799408322.191,"since":1799408322.511167,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408322.511167,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(16,'alert/7bb87fd14bfa9b72','alert','SwitchDown','critical','default-page',1799408322.5111671,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"alert/7bb87fd14bfa9b72","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408322.511167,"alerts":{"7bb87fd14bfa9b72":{"labels":{"alertname":"SwitchDown","switch":"0","severity":"critical"},"runbook":"default-page","starts_at":1799408322.191,"since":1799408322.511167,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408322.511167,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(17,'alert/7bbe7fd14bff0720','alert','SwitchDown','critical','default-page',1799408322.5111671,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"alert/7bbe7fd14bff0720","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408322.511167,"alerts":{"7bbe7fd14bff0720":{"labels":{"alertname":"SwitchDown","switch":"6","severity":"critical"},"runbook":"default-page","starts_at":1799408322.192,"since":1799408322.511167,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408322.511167,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(18,'alert/7bc27fd14c02eff7','alert','SwitchDown','critical','default-page',1799408322.5111671,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"alert/7bc27fd14c02eff7","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408322.511167,"alerts":{"7bc27fd14c02eff7":{"labels":{"alertname":"SwitchDown","switch":"5","severity":"critical"},"runbook":"default-page","starts_at":1799408322.192,"since":1799408322.511167,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408322.511167,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(19,'alert/7bc67fd14c06d8ce','alert','SwitchDown','critical','default-page',1799408322.5111671,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"alert/7bc67fd14c06d8ce","kind":"alert","subject":"SwitchDown","title":"SwitchDown","severity":"critical","runbook":"default-page","opened_at":1799408322.511167,"alerts":{"7bc67fd14c06d8ce":{"labels":{"alertname":"SwitchDown","switch":"4","severity":"critical"},"runbook":"default-page","starts_at":1799408322.191,"since":1799408322.511167,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408322.511167,"alertmanager","alert","SwitchDown fired; runbook default-page"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(20,'storm@oncall/page/1799408322.772/SwitchDown','storm','SwitchDown','critical','',1799408322.8697798,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"storm@oncall/page/1799408322.772/SwitchDown","kind":"storm","subject":"SwitchDown","title":"Alert storm: SwitchDown","detail":"Each has its own incident; they are listed here so that you are told once.","severity":"critical","opened_at":1799408322.8697798,"steps":["report:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"members":7,"tallied_at":1799408325.086529,"opening":[[1799408322.8697798,"burnwarden","reported","Alert storm: SwitchDown. Each has its own incident; they are listed here so that you are told once."]]}' AS BLOB));
INSERT INTO "incidents" VALUES(21,'node/blocked','node','blocked','critical','gpu-thermal',1799408327.042,NULL,NULL,1,1,0,'held',4,NULL,CAST('{"key":"node/blocked","kind":"node","subject":"blocked","title":"GpuThermalHeadroomCritical on blocked","severity":"critical","runbook":"gpu-thermal","opened_at":1799408327.042,"alerts":{"4ab4dbc0cf0975cf":{"labels":{"alertname":"GpuThermalHeadroomCritical","Hostname":"blocked","gpu":"3","severity":"critical"},"runbook":"gpu-thermal","starts_at":1799408326.692,"since":1799408327.042,"url":"http://prometheus.invalid/graph"}},"steps":["gpu-thermal:cordon:1","gpu-thermal:page:1","gpu-thermal:ticket:1"],"asks":{"cordon":"Cordon blocked although node actions are paused?"},"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"node":{"uid":"68dfd8ff-e45f-4679-99c0-48c051324ea8","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","strikes":[{"at":1799408327.042,"cause":"thermal","detail":"GpuThermalHeadroomCritical (gpu 3)"}],"struck":true,"faults":[{"number":1,"runbook":"gpu-thermal","cause":"thermal","started_at":1799408326.692,"detected_at":1799408327.042}],"rounds":1},"cordon":{"phase":"held","since":1799408327.41066,"reason":"GpuThermalHeadroomCritical (gpu 3): GPU is about to throttle on heat","cause":"thermal","runbooks":["gpu-thermal"],"held_because":"node actions are paused","asked_at":1799408327.042},"opening":[[1799408327.042,"alertmanager","alert","GpuThermalHeadroomCritical (gpu 3) fired; runbook gpu-thermal"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(22,'hold/guards','hold','guards','critical','',1799408327.4303951,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"hold/guards","kind":"hold","subject":"guards","title":"Faulty nodes are still in service, because their cordons are held","detail":"Node actions are paused. They go ahead, the worst first, when there is room. Approving this incident cordons all that are held by then, past the guards.","severity":"critical","opened_at":1799408327.4303951,"steps":["report:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"members":1,"tallied_at":1799408328.7844675,"grew_at":1799408328.7844675,"opening":[[1799408327.4303951,"burnwarden","reported","Faulty nodes are still in service, because their cordons are held. Node actions are paused. They go ahead, the worst first, when there is room. Approving this incident cordons all that are held by then, past the guards."]]}' AS BLOB));
INSERT INTO "incidents" VALUES(23,'alert/9311c0ca7c0d758b','alert','FanSlow','warning','default-ticket',1799408332.2102869,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"alert/9311c0ca7c0d758b","kind":"alert","subject":"FanSlow","title":"FanSlow","severity":"warning","runbook":"default-ticket","opened_at":1799408332.2102869,"alerts":{"9311c0ca7c0d758b":{"labels":{"alertname":"FanSlow","severity":"warning"},"runbook":"default-ticket","starts_at":1799408332.16,"since":1799408332.2102869,"url":"http://prometheus.invalid/graph"}},"steps":["default-ticket:ticket:1"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"opening":[[1799408332.2102869,"alertmanager","alert","FanSlow fired; runbook default-ticket"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(24,'system/destination/tickets','system','destination/tickets','critical','',1799408332.4626906,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"system/destination/tickets","kind":"system","subject":"destination/tickets","title":"Deliveries to tickets are failing","detail":"Jira answered 403 Forbidden: injected fault","severity":"critical","opened_at":1799408332.4626906,"steps":["report:notify:1"],"threads":[{"destination":"hook","channel":"notify","topic":"notify"}],"opening":[[1799408332.4626906,"burnwarden","reported","Deliveries to tickets are failing. Jira answered 403 Forbidden: injected fault"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(25,'alert/a7e9aa4f5044d008','alert','CertificateExpiring','warning','default-ticket',1799408332.9532628,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"alert/a7e9aa4f5044d008","kind":"alert","subject":"CertificateExpiring","title":"CertificateExpiring","severity":"warning","runbook":"default-ticket","opened_at":1799408332.9532628,"alerts":{"a7e9aa4f5044d008":{"labels":{"alertname":"CertificateExpiring","severity":"warning"},"runbook":"default-ticket","starts_at":1799408332.914,"since":1799408332.9532628,"url":"http://prometheus.invalid/graph"}},"steps":["default-ticket:ticket:1"],"threads":[{"destination":"tickets","channel":"ticket","topic":"ticket"}],"opening":[[1799408332.9532628,"alertmanager","alert","CertificateExpiring fired; runbook default-ticket"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(26,'alert/ea7b2e703a706b2b','alert','CoolantLeak','critical','default-page',1799408332.9532628,NULL,NULL,1,0,0,NULL,0,NULL,CAST('{"key":"alert/ea7b2e703a706b2b","kind":"alert","subject":"CoolantLeak","title":"CoolantLeak","severity":"critical","runbook":"default-page","opened_at":1799408332.9532628,"alerts":{"ea7b2e703a706b2b":{"labels":{"alertname":"CoolantLeak","severity":"critical"},"runbook":"default-page","starts_at":1799408332.914,"since":1799408332.9532628,"url":"http://prometheus.invalid/graph"}},"steps":["default-page:page:1"],"threads":[{"destination":"oncall","channel":"page","topic":"page"}],"opening":[[1799408332.9532628,"alertmanager","alert","CoolantLeak fired; runbook default-page"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(27,'node/cordoning','node','cordoning','info','',1799408333.0736883,NULL,NULL,1,0,0,'cordoning',100,NULL,CAST('{"key":"node/cordoning","kind":"node","subject":"cordoning","title":"cordoning: Taken out by admin: suspect NIC","opened_at":1799408333.0736883,"node":{"uid":"2c39a5a5-f670-4488-bb5e-e615c2e926d3","gpus":8,"pool":"NVIDIA-H100-80GB-HBM3","rounds":1},"cordon":{"phase":"cordoning","since":1799408333.1760612,"reason":"Taken out by admin: suspect NIC","cause":"manual","ordered_by":"admin","attended_at":1799408333.0736883,"asked_at":1799408333.0736883,"outage":{"number":1,"cause":"manual","fault_at":1799408333.1760612,"detected_at":1799408333.1760612,"admitted_at":1799408333.1760612}},"opening":[[1799408333.0736883,"admin","cordoned","Taken out: suspect NIC"]]}' AS BLOB));
INSERT INTO "incidents" VALUES(28,NULL,'system','every-field','warning','sample runbook',1799407742.5,1799407742.5,NULL,0,0,1,NULL,100,NULL,CAST('{"id":1002,"key":"system/every-field","kind":"system","subject":"every-field","title":"sample title","detail":"sample detail","severity":"warning","runbook":"sample runbook","opened_at":1799407742.5,"closed_at":1799407742.5,"due_at":1799407739.5,"drill":"sample drill","dry_run":true,"alerts":{"sample alerts":{"labels":{"sample labels":"sample labels"},"annotations":{"sample annotations":"sample annotations"},"runbook":"sample runbook","starts_at":1799407742.5,"since":1799407738.5,"heard_at":1799407741.5,"ends_at":1799407740.5,"ended_at":1799407741.5,"url":"sample url","listable":false,"omitted":1007,"silenced":true,"overridden_by":"sample overridden_by","orphaned":true,"drill":"sample drill"}},"steps":["sample steps"],"asks":{"sample asks":"sample asks"},"verdicts":{"sample verdicts":{"approved":true,"by":"sample by"}},"troubles":{"sample troubles":"sample troubles"},"waits":["sample waits"],"threads":[{"destination":"sample destination","channel":"ticket","topic":"sample topic","keep_open":true,"drill":"sample drill","causes":["sample causes"]}],"frozen":["sample frozen"],"acknowledged_by":"sample acknowledged_by","node":{"uid":"sample uid","gpus":1004,"pool":"sample pool","domain":"sample domain","elsewhere":"sample elsewhere","problem":"sample problem","controller":"sample controller","controller_left_at":1799407751.5,"strikes":[{"at":0.0625,"cause":"sample cause","detail":"sample detail","dropped_at":1799407743.5}],"struck":true,"faults":[{"number":1006,"runbook":"sample runbook","cause":"sample cause","kills_jobs":true,"started_at":1799407743.5,"detected_at":1799407744.5,"ended_at":1799407741.5}],"rounds":1006},"cordon":{"phase":"wanted","since":1799407738.5,"reason":"sample reason","cause":"sample cause","kills_jobs":true,"runbooks":["sample runbooks"],"drill":"sample drill","ordered_by":"sample ordered_by","kept_by":"sample kept_by","released_by":"sample released_by","held_because":"sample held_because","attended_at":1799407744.5,"asked_at":1799407741.5,"was_out":true,"was_down":true,"lemon":true,"failed_load_test":true,"relapses":1008,"outage":{"number":1006,"cause":"sample cause","drill":true,"dry_run":true,"fault_at":1799407741.5,"detected_at":1799407744.5,"admitted_at":1799407744.5,"started_at":1799407743.5,"evicted_at":1799407743.5,"drained_at":1799407743.5,"repaired_at":1799407744.5,"ended_at":1799407741.5,"overruled_by":"sample overruled_by"},"drain":{"round":1005,"evict":true,"by_person":true,"deadline":0.25,"evicting_since":1799407747.5,"workloads":[{"kind":"sample kind","name":"sample name","gpus":1004,"nodes":1005,"started_at":1799407743.5,"batch":false}],"blockers":["sample blockers"],"inspected":true,"escalated":true,"done":true},"evidence":{"round":1005,"since":1799407738.5,"soak":0.125,"checking":true,"healthy_since":1799407746.5,"checked_at":1799407743.5,"detail":"sample detail","load_test":true,"complete":true}},"group":1005,"members":1007,"tallied_at":1799407743.5,"grew_at":1799407740.5,"opening":[[0.0625,"sample actor","sample kind","sample text"]]}' AS BLOB));
CREATE TABLE inventory (
	uid TEXT NOT NULL, 
	node TEXT NOT NULL, 
	pool TEXT NOT NULL, 
	gpus INTEGER NOT NULL, 
	first_seen_at DOUBLE NOT NULL, 
	gone_at DOUBLE, 
	PRIMARY KEY (uid)
);
INSERT INTO "inventory" VALUES('08d3bf04-1ae1-4396-802c-d6ccdbd012a1','rack-c','NVIDIA-H100-80GB-HBM3',8,1799408317.473558,NULL);
INSERT INTO "inventory" VALUES('1cfb0e78-cf40-43ef-b676-895c8d7795bd','draining','NVIDIA-H100-80GB-HBM3',8,1799408317.473558,NULL);
INSERT INTO "inventory" VALUES('2c39a5a5-f670-4488-bb5e-e615c2e926d3','cordoning','NVIDIA-H100-80GB-HBM3',8,1799408317.473558,NULL);
INSERT INTO "inventory" VALUES('626d8638-fa9b-45b7-9b19-525a92b8ce81','broken','NVIDIA-H100-80GB-HBM3',8,1799408317.473558,NULL);
INSERT INTO "inventory" VALUES('68dfd8ff-e45f-4679-99c0-48c051324ea8','blocked','NVIDIA-H100-80GB-HBM3',8,1799408317.473558,NULL);
INSERT INTO "inventory" VALUES('7bf55fc0-0daf-4d24-bb78-b2803af7aa1e','rack-a','NVIDIA-H100-80GB-HBM3',8,1799408317.473558,NULL);
INSERT INTO "inventory" VALUES('8cd6d1c6-58ee-4a41-9156-f7a7855aa3f7','soaking','NVIDIA-H100-80GB-HBM3',8,1799408317.473558,NULL);
INSERT INTO "inventory" VALUES('945c4169-3830-4947-891d-96ece4681dd3','rack-b','NVIDIA-H100-80GB-HBM3',8,1799408317.473558,NULL);
INSERT INTO "inventory" VALUES('9a8d1445-8652-4145-b433-eaf0bda0a851','releasing','NVIDIA-H100-80GB-HBM3',8,1799408317.473558,NULL);
INSERT INTO "inventory" VALUES('c48ae020-cf68-4bfd-aa91-b098442c45a7','held','NVIDIA-H100-80GB-HBM3',8,1799408317.473558,NULL);
INSERT INTO "inventory" VALUES('d752406a-3ca3-41f2-865e-9cf3599d2102','spare','NVIDIA-H100-80GB-HBM3',8,1799408317.473558,NULL);
INSERT INTO "inventory" VALUES('d8ba888b-d6d8-4645-b04c-559d3138d97b','planned','NVIDIA-H100-80GB-HBM3',8,1799408317.473558,NULL);
CREATE TABLE job_runs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	job TEXT NOT NULL, 
	pool TEXT NOT NULL, 
	gpus INTEGER NOT NULL, 
	ended_at DOUBLE NOT NULL, 
	final BOOLEAN NOT NULL, 
	cause TEXT NOT NULL, 
	fault TEXT NOT NULL, 
	incident_id BIGINT, 
	settle_at DOUBLE, 
	queue DOUBLE NOT NULL, 
	productive DOUBLE NOT NULL, 
	restart DOUBLE NOT NULL, 
	checkpoint DOUBLE NOT NULL, 
	lost DOUBLE NOT NULL, 
	other DOUBLE NOT NULL, 
	cost DOUBLE NOT NULL, 
	reported DOUBLE, 
	measured DOUBLE, 
	useful DOUBLE
);
INSERT INTO "job_runs" VALUES(1,'ml/pretrain','NVIDIA-H100-80GB-HBM3',8,1799408326.0671482,1,'infra','xid',1,1799408926.0671482,0.0,14428.289186477661,0.0,0.0,14400.0,0.0,14400.0,NULL,NULL,NULL);
INSERT INTO "job_runs" VALUES(2,'sample job','sample pool',1004,1799407742.5,1,'user','sample fault',1008,1799407743.5,0.15625,0.3125,0.21875,0.3125,0.125,0.15625,0.125,-2008.0,0.3125,0.029296875);
CREATE TABLE job_states (
	id BIGINT NOT NULL, 
	nodes TEXT NOT NULL, 
	state BLOB NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "job_states" VALUES(1,'
broken
',CAST('{"id":1,"ending":{"job":"ml/pretrain","outcome":"failed","started_at":1799404722.531,"ended_at":1799408326.0671482,"gpus":8,"nodes":["broken"],"pool":"NVIDIA-H100-80GB-HBM3","failed_on":[],"times":{}},"verdict":{"cause":"infra","evidence":"A job-killing xid fault on broken was alerted 7s before the run ended (incident 1)","fault":"xid","nodes":["broken"],"incident":1},"final":true,"account":{"queue":0,"productive":14428.289186477661,"restart":0,"checkpoint":0,"lost":14400.0,"other":0},"cost":14400.0,"settle_at":1799408926.0671482,"counted":false,"counted_final":false,"blamed":false}' AS BLOB));
INSERT INTO "job_states" VALUES(2,'
sample nodes
',CAST('{"id":2,"ending":{"job":"sample job","outcome":"succeeded","started_at":1799407744.5,"ended_at":1799407742.5,"gpus":1004,"nodes":["sample nodes"],"pool":"sample pool","uid":"sample uid","kind":"sample kind","requeued":true,"sign":"out-of-memory","failed_on":["sample failed_on"],"reason":"sample reason","planned":"sample planned","times":{"queue":0.15625,"restart":0.21875,"checkpoint":0.3125,"lost":0.125,"productive":0.3125,"mfu":0.09375}},"verdict":{"cause":"user","evidence":"sample evidence","fault":"sample fault","nodes":["sample nodes"],"incident":1008,"evicted":true,"by":"sample by"},"final":true,"account":{"queue":0.15625,"productive":0.3125,"restart":0.21875,"checkpoint":0.3125,"lost":0.125,"other":0.15625},"cost":0.125,"settle_at":1799407743.5,"counted":true,"counted_final":true,"blamed":true}' AS BLOB));
CREATE TABLE ledgers (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	slo TEXT NOT NULL, 
	definition TEXT NOT NULL, 
	synced_from DOUBLE NOT NULL, 
	synced_until DOUBLE NOT NULL, 
	compacted_until DOUBLE NOT NULL, 
	version INTEGER NOT NULL, 
	CONSTRAINT ledgers_measure UNIQUE (slo, definition)
);
INSERT INTO "ledgers" VALUES(1,'burnwarden-cordon-fast','3b0b151e802cb7ae',1796988900.0,1799408285.0,0.0,29);
INSERT INTO "ledgers" VALUES(2,'burnwarden-cordon-late','cc30135be3556d2a',1796988900.0,1799408285.0,0.0,29);
INSERT INTO "ledgers" VALUES(3,'node-readiness','8a18f774a85e7727',1796988900.0,1799408280.0,0.0,29);
INSERT INTO "ledgers" VALUES(4,'fabric-health','53e81fbcc4aab99d',1796988900.0,1799148900.0,0.0,25);
INSERT INTO "ledgers" VALUES(5,'job-success','0f83910384bbc7fe',1796988900.0,1799321700.0,0.0,27);
INSERT INTO "ledgers" VALUES(6,'checkpoint-success','b7b4740b78776261',1796988900.0,1799235300.0,0.0,26);
CREATE TABLE outages (
	incident_id BIGINT NOT NULL, 
	number INTEGER NOT NULL, 
	node TEXT NOT NULL, 
	pool TEXT NOT NULL, 
	gpus INTEGER NOT NULL, 
	cause TEXT NOT NULL, 
	drill BOOLEAN NOT NULL, 
	dry_run BOOLEAN NOT NULL, 
	fault_at DOUBLE NOT NULL, 
	detected_at DOUBLE NOT NULL, 
	admitted_at DOUBLE NOT NULL, 
	started_at DOUBLE, 
	evicted_at DOUBLE, 
	drained_at DOUBLE, 
	repaired_at DOUBLE, 
	ended_at DOUBLE, 
	overruled_by TEXT NOT NULL, 
	PRIMARY KEY (incident_id, number)
);
INSERT INTO "outages" VALUES(1,2,'broken','NVIDIA-H100-80GB-HBM3',8,'xid',0,0,1799408319.051,1799408319.3140981,1799408319.5755706,1799408320.159776,NULL,1799408321.0353935,NULL,NULL,'');
INSERT INTO "outages" VALUES(2,2,'draining','NVIDIA-H100-80GB-HBM3',8,'thermal',0,0,1799408319.051,1799408319.3140981,1799408319.5755706,1799408320.159776,NULL,NULL,NULL,NULL,'');
INSERT INTO "outages" VALUES(3,2,'soaking','NVIDIA-H100-80GB-HBM3',8,'thermal',0,0,1799408319.051,1799408319.3140981,1799408319.5755706,1799408320.159776,NULL,1799408321.0353935,NULL,NULL,'');
INSERT INTO "outages" VALUES(4,1,'held','NVIDIA-H100-80GB-HBM3',8,'manual',0,0,1799408319.9271429,1799408319.9271429,1799408319.9271429,1799408320.7704067,NULL,NULL,NULL,NULL,'');
INSERT INTO "outages" VALUES(5,1,'releasing','NVIDIA-H100-80GB-HBM3',8,'manual',0,0,1799408320.190439,1799408320.190439,1799408320.190439,1799408321.006731,NULL,NULL,NULL,NULL,'');
INSERT INTO "outages" VALUES(6,2,'rack-a','NVIDIA-H100-80GB-HBM3',8,'xid',0,0,1799408321.367,1799408321.5362129,1799408321.806577,1799408322.1472673,NULL,1799408323.3661065,NULL,NULL,'');
INSERT INTO "outages" VALUES(7,2,'rack-b','NVIDIA-H100-80GB-HBM3',8,'xid',0,0,1799408321.367,1799408321.5362129,1799408321.806577,1799408322.4745154,NULL,1799408323.9034994,NULL,NULL,'');
INSERT INTO "outages" VALUES(8,2,'rack-c','NVIDIA-H100-80GB-HBM3',8,'xid',0,0,1799408321.367,1799408321.5362129,1799408321.806577,1799408322.1472673,NULL,1799408323.3661065,NULL,NULL,'');
INSERT INTO "outages" VALUES(27,1,'cordoning','NVIDIA-H100-80GB-HBM3',8,'manual',0,0,1799408333.1760612,1799408333.1760612,1799408333.1760612,NULL,NULL,NULL,NULL,NULL,'');
CREATE TABLE placements (
	fingerprint TEXT NOT NULL, 
	node TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (fingerprint)
);
CREATE TABLE registers (
	name TEXT NOT NULL, 
	value BLOB NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "registers" VALUES('controls',CAST('{"paused_by":"admin","paused_at":1799408326.6613398,"pause_reason":"network maintenance","holding":true,"windows":[{"id":1,"starts_at":1799408322.5351334,"ends_at":1799429922.5351334,"reason":"BIOS update","by":"admin","nodes":["planned"],"labels":{"row":"7"}}],"windows_made":1}' AS BLOB));
INSERT INTO "registers" VALUES('jobs',CAST('{"terminations":{"user":1012},"interruptions":{"user":1013},"busy":0.125,"since":1799407739.5,"watched_since":1799407747.5,"looked_at":1799407743.5}' AS BLOB));
INSERT INTO "registers" VALUES('senders',CAST('{"receivers":["sample receivers"],"pulses":{"sample pulses":{"seen_at":1799407741.5,"gaps":[0.125],"pushed_at":1799407743.5,"stopped":true}}}' AS BLOB));
INSERT INTO "registers" VALUES('storms/oncall/page',CAST('{"arrivals":{"GpuThermalHeadroomCritical":[1799408320.3540926,1799408320.3540926],"group":[1799408322.0717332],"EtcdNoLeader":[1799408322.0717332],"ErrorBudgetBurn":[1799408322.371647],"SwitchDown":[1799408322.7724452,1799408322.7724452,1799408322.7724452,1799408322.7724452,1799408322.7724452],"CoolantLeak":[1799408333.0100856]},"opened":[1799408320.3540926,1799408320.3540926,1799408322.0717332,1799408322.0717332,1799408322.371647,1799408322.7724452,1799408333.0100856],"storms":{"SwitchDown":[1799408322.7724452,1799408322.7724452]}}' AS BLOB));
INSERT INTO "registers" VALUES('storms/tickets/ticket',CAST('{"arrivals":{"GpuXidFatal":[1799408320.5866156,1799408322.245346,1799408322.245346,1799408322.6293368],"GpuThermalHeadroomCritical":[1799408320.5866156,1799408320.5866156,1799408327.910419],"DiskFillingUp":[1799408321.955398],"FanSlow":[1799408332.271629],"CertificateExpiring":[1799408333.0325868]},"opened":[1799408320.5866156,1799408320.5866156,1799408320.5866156,1799408321.955398,1799408322.245346,1799408322.245346,1799408322.6293368,1799408327.910419,1799408332.271629,1799408333.0325868],"storms":{}}' AS BLOB));
INSERT INTO "registers" VALUES('retention',CAST('{"whole_since":1799321933.447168}' AS BLOB));
INSERT INTO "registers" VALUES('storms/removed/page',CAST('{"arrivals":{"sample arrivals":[0.25]},"opened":[0.1875],"storms":{"sample storms":[0.1875,0.1875]}}' AS BLOB));
INSERT INTO "registers" VALUES('replicas',CAST('{"armed_at":1799407742.5,"dry_at":1799407740.5}' AS BLOB));
CREATE TABLE tallies (
	ledger_id BIGINT NOT NULL, 
	starts_at DOUBLE NOT NULL, 
	ends_at DOUBLE NOT NULL, 
	good DOUBLE NOT NULL, 
	total DOUBLE NOT NULL, 
	PRIMARY KEY (ledger_id, starts_at)
);
CREATE TABLE threads (
	incident_id BIGINT NOT NULL, 
	lane TEXT NOT NULL, 
	topic TEXT NOT NULL, 
	attempted_at DOUBLE, 
	doubtful BOOLEAN NOT NULL, 
	closed BOOLEAN NOT NULL, 
	ref TEXT, 
	url TEXT, 
	PRIMARY KEY (incident_id, lane, topic)
);
INSERT INTO "threads" VALUES(2,'to/oncall','page',1799408320.6103001,0,0,'burnwarden-2-fe5c587f63240f0d','');
INSERT INTO "threads" VALUES(3,'to/oncall','page',1799408320.6022053,0,0,'burnwarden-3-8264e19037f364e6','');
INSERT INTO "threads" VALUES(1,'to/tickets','ticket',1799408320.8724599,0,0,'OPS-1','http://127.0.0.1:21621/browse/OPS-1');
INSERT INTO "threads" VALUES(2,'to/tickets','ticket',1799408320.8982487,0,0,'OPS-2','http://127.0.0.1:21621/browse/OPS-2');
INSERT INTO "threads" VALUES(3,'to/tickets','ticket',1799408320.9246464,0,0,'OPS-3','http://127.0.0.1:21621/browse/OPS-3');
INSERT INTO "threads" VALUES(11,'to/tickets','ticket',1799408322.3341513,0,0,'OPS-4','http://127.0.0.1:21621/browse/OPS-4');
INSERT INTO "threads" VALUES(9,'to/oncall','page',1799408326.8434782,0,0,'burnwarden-9-08a96a2047ef10a5','');
INSERT INTO "threads" VALUES(10,'to/oncall','page',1799408322.1462789,0,0,'burnwarden-10-c2bb37e4136e93fd','');
INSERT INTO "threads" VALUES(6,'to/tickets','ticket',1799408322.709008,0,0,'OPS-5','http://127.0.0.1:21621/browse/OPS-5');
INSERT INTO "threads" VALUES(8,'to/tickets','ticket',1799408322.7326572,0,0,'OPS-6','http://127.0.0.1:21621/browse/OPS-6');
INSERT INTO "threads" VALUES(12,'to/oncall','page',1799408322.4471035,0,0,'burnwarden-12-c3f547e7a8204c42','');
INSERT INTO "threads" VALUES(7,'to/tickets','ticket',1799408323.3231015,0,0,'OPS-7','http://127.0.0.1:21621/browse/OPS-7');
INSERT INTO "threads" VALUES(20,'to/oncall','page',1799408326.8320711,0,0,'burnwarden-20-10843b72069d922c','');
INSERT INTO "threads" VALUES(22,'to/oncall','page',1799408331.9147124,0,0,'burnwarden-22-712bb1f7b192c6de','');
INSERT INTO "threads" VALUES(21,'to/tickets','ticket',1799408328.2877815,0,0,'OPS-8','http://127.0.0.1:21621/browse/OPS-8');
INSERT INTO "threads" VALUES(23,'to/tickets','ticket',NULL,0,0,NULL,NULL);
INSERT INTO "threads" VALUES(24,'to/hook','notify',1799408332.6628649,0,0,'burnwarden-24-b9df095c559d2b40','');
INSERT INTO "threads" VALUES(26,'to/oncall','page',1799408333.0456975,0,0,NULL,NULL);
INSERT INTO "threads" VALUES(25,'to/tickets','ticket',1799408363.1558056,0,0,NULL,NULL);
CREATE TABLE ticks (
	job TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (job)
);
INSERT INTO "ticks" VALUES('twins tickets',1799408333.0);
INSERT INTO "ticks" VALUES('budgets',1799408280.0);
INSERT INTO "ticks" VALUES('retention',1799406000.0);
INSERT INTO "ticks" VALUES('heartbeats',1799408310.0);
INSERT INTO "ticks" VALUES('umbrellas',1799408330.0);
INSERT INTO "ticks" VALUES('lanes',1799408280.0);
INSERT INTO "ticks" VALUES('unheard alerts',1799406000.0);
CREATE TABLE timeline (
	id INTEGER NOT NULL, 
	incident_id BIGINT, 
	at DOUBLE NOT NULL, 
	actor TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	text TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "timeline" VALUES(1,2,1799408321.0353935,'burnwarden','drain','Waiting up to 11h59m for jobs. Evicting would stop Job default/pretrain (8 GPUs on 1 node): 8 GPUs in all');
INSERT INTO "timeline" VALUES(2,2,1799408321.0353935,'burnwarden','asked','Evict Job default/pretrain (8 GPUs on 1 node): 8 GPUs in all?');
INSERT INTO "timeline" VALUES(3,3,1799408321.3468113,'alertmanager','alert','GpuThermalHeadroomCritical (gpu 3) resolved');
INSERT INTO "timeline" VALUES(4,1,1799408321.3468113,'alertmanager','alert','GpuXidFatal (xid 79) resolved');
INSERT INTO "timeline" VALUES(5,1,1799408321.3468113,'burnwarden','asked','Return broken to service? It had a hardware fault.');
INSERT INTO "timeline" VALUES(6,1,1799408321.7599311,'burnwarden','health','Not shown to be healthy: the health query returned no fresh data');
INSERT INTO "timeline" VALUES(7,6,1799408321.806577,'burnwarden','group','Other nodes of rack-7 failed with it: see incident 9');
INSERT INTO "timeline" VALUES(8,7,1799408321.806577,'burnwarden','group','Other nodes of rack-7 failed with it: see incident 9');
INSERT INTO "timeline" VALUES(9,8,1799408321.806577,'burnwarden','group','Other nodes of rack-7 failed with it: see incident 9');
INSERT INTO "timeline" VALUES(10,3,1799408322.0310631,'burnwarden','health','Not shown to be healthy: the health query returned no fresh data');
INSERT INTO "timeline" VALUES(11,NULL,1799408322.9723158,'admin','maintenance','Planned window 1 on planned, row=7, 2027-01-08 11:38:42 UTC to 2027-01-08 17:38:42 UTC: BIOS update');
INSERT INTO "timeline" VALUES(12,NULL,1799408326.6607695,'admin','paused','Paused all node actions: network maintenance');
INSERT INTO "timeline" VALUES(13,21,1799408327.41066,'burnwarden','held','The cordon is held: node actions are paused');
INSERT INTO "timeline" VALUES(14,21,1799408327.41066,'burnwarden','asked','Cordon blocked although node actions are paused?');
INSERT INTO "timeline" VALUES(15,5,1799408333.2019815,'admin','released','Released: firmware updated');
CREATE TABLE waivers (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	scope TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	author TEXT NOT NULL, 
	granted_at DOUBLE NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	last_freeze BIGINT NOT NULL, 
	revoked_at DOUBLE, 
	revoked_by TEXT DEFAULT '' NOT NULL
);
INSERT INTO "waivers" VALUES(1,'excepted','exception','security fix','admin',1799408324.5045924,1799415524.5045924,3,NULL,'');
CREATE INDEX incidents_attention ON incidents (id) WHERE attention;
CREATE INDEX incidents_due ON incidents (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX incidents_facets ON incidents (runbook, severity, drill, kind, subject);
CREATE INDEX incidents_group ON incidents (group_id) WHERE group_id IS NOT NULL;
CREATE UNIQUE INDEX incidents_latest ON incidents (latest_of) WHERE latest_of IS NOT NULL;
CREATE INDEX incidents_live ON incidents (id) WHERE live;
CREATE INDEX incidents_opened ON incidents (opened_at);
CREATE INDEX incidents_phase ON incidents (phase) WHERE phase IS NOT NULL;
CREATE INDEX incidents_subject ON incidents (kind, subject) WHERE kind <> 'alert';
CREATE INDEX timeline_incident ON timeline (incident_id);
CREATE INDEX actions_failed ON actions (id) WHERE state = 'failed';
CREATE INDEX actions_folded ON actions (folded_into) WHERE folded_into IS NOT NULL;
CREATE INDEX actions_facets ON actions (state, kind, lane) WHERE finished_at IS NOT NULL;
CREATE INDEX actions_incident ON actions (incident_id);
CREATE INDEX actions_queue ON actions (lane, state, id) WHERE finished_at IS NULL;
CREATE INDEX threads_doubtful ON threads (lane) WHERE doubtful;
CREATE INDEX outages_node ON outages (node, admitted_at);
CREATE INDEX outages_started ON outages (started_at);
CREATE INDEX faults_detected ON faults (detected_at);
CREATE INDEX faults_node ON faults (node, started_at);
CREATE INDEX exclusions_slo ON exclusions (slo);
CREATE UNIQUE INDEX freezes_standing ON freezes (scope, kind, cause) WHERE ended_at IS NULL;
CREATE INDEX waivers_expiry ON waivers (expires_at);
CREATE INDEX drill_runs_drill ON drill_runs (drill, id);
CREATE INDEX drill_runs_ended ON drill_runs (ended_at);
CREATE UNIQUE INDEX drill_runs_one_of_a_drill ON drill_runs (drill) WHERE ended_at IS NULL;
CREATE UNIQUE INDEX drill_runs_one_on_a_subject ON drill_runs (subject) WHERE ended_at IS NULL;
CREATE INDEX job_runs_ended ON job_runs (ended_at);
CREATE INDEX job_runs_incident ON job_runs (incident_id) WHERE incident_id IS NOT NULL;
CREATE INDEX job_runs_infra ON job_runs (ended_at) WHERE cause = 'infra';
CREATE INDEX job_runs_job ON job_runs (job, ended_at);
CREATE INDEX job_runs_settle ON job_runs (settle_at) WHERE settle_at IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('drill_runs',2);
INSERT INTO "sqlite_sequence" VALUES('ledgers',6);
INSERT INTO "sqlite_sequence" VALUES('incidents',28);
INSERT INTO "sqlite_sequence" VALUES('actions',53);
INSERT INTO "sqlite_sequence" VALUES('freezes',3);
INSERT INTO "sqlite_sequence" VALUES('waivers',1);
INSERT INTO "sqlite_sequence" VALUES('exclusions',1);
INSERT INTO "sqlite_sequence" VALUES('job_runs',2);
COMMIT;
