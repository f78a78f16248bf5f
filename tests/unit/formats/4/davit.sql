BEGIN TRANSACTION;
CREATE TABLE card_drains (
  node TEXT NOT NULL, bdf TEXT NOT NULL, reason TEXT NOT NULL, PRIMARY KEY (node, bdf));
INSERT INTO "card_drains" VALUES('n1','0000:4b:00.1','fan');
CREATE TABLE cards (
  node TEXT NOT NULL REFERENCES nodes, position INTEGER NOT NULL, bdf TEXT NOT NULL,
  shell TEXT NOT NULL, interface_uuids TEXT NOT NULL, state TEXT NOT NULL, reason TEXT NOT NULL,
  firmware TEXT NOT NULL, version TEXT NOT NULL, uuid TEXT NOT NULL, job INTEGER, user INTEGER,
  loads INTEGER NOT NULL, scrubs INTEGER NOT NULL, PRIMARY KEY (node, position));
INSERT INTO "cards" VALUES('n1',0,'0000:3b:00.1','davit_sim_base_1','','leased','','vadd','1','f6161032-219e-39d4-561f-b3fd5163717b',1,0,1,1);
INSERT INTO "cards" VALUES('n1',1,'0000:4b:00.1','davit_sim_base_1','','drained','fan','matmul','1','277ba574-e91b-351e-8763-3f7783da01be',NULL,NULL,1,1);
CREATE TABLE documents (
  part TEXT NOT NULL, key TEXT NOT NULL, content TEXT NOT NULL, PRIMARY KEY (part, key));
CREATE TABLE event_counts (
  kind TEXT NOT NULL, level TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (kind, level));
CREATE TABLE events (
  id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER NOT NULL, level TEXT NOT NULL,
  kind TEXT NOT NULL, node TEXT NOT NULL, card INTEGER, job INTEGER, actor TEXT NOT NULL,
  message TEXT NOT NULL);
INSERT INTO "events" VALUES(1,1798209639801,'info','agent_up','n1',NULL,NULL,'','agent is up');
INSERT INTO "events" VALUES(2,1798209639751,'info','card_found','n1',0,NULL,'','found 0000:3b:00.1 with davit_sim_base_1');
INSERT INTO "events" VALUES(3,1798209639751,'info','card_found','n1',1,NULL,'','found 0000:4b:00.1 with davit_sim_base_1');
INSERT INTO "events" VALUES(4,1798209639914,'info','firmware_added','',NULL,NULL,'admin','added vadd@1 for davit_sim_base_1');
INSERT INTO "events" VALUES(5,1798209639966,'info','firmware_added','',NULL,NULL,'admin','added matmul@1 for davit_sim_base_1');
INSERT INTO "events" VALUES(6,1798209640029,'info','firmware_added','',NULL,NULL,'admin','added fft@1 for davit_sim_dsp_1');
INSERT INTO "events" VALUES(7,1798209640348,'info','load','n1',0,1,'','loaded vadd@1 in 0.3 s');
INSERT INTO "events" VALUES(8,1798209640349,'info','lease','n1',0,1,'','leased to uid 0 with vadd@1');
INSERT INTO "events" VALUES(9,1798209643094,'info','reset_ordered','n1',1,NULL,'admin','ordered a reset');
INSERT INTO "events" VALUES(10,1798209643945,'info','reset_done','n1',1,NULL,'','reset done');
INSERT INTO "events" VALUES(11,1798209644154,'info','card_drained','n1',1,NULL,'admin','drained the card: fan');
INSERT INTO "events" VALUES(12,1798209644234,'info','node_drained','n1',NULL,NULL,'admin','drained the node: cables');
INSERT INTO "events" VALUES(13,1798209644305,'info','reprogram_ordered','n1',0,NULL,'admin','ordered a reprogram with matmul@1');
INSERT INTO "events" VALUES(14,1798209644305,'info','reprogram_ordered','n1',1,NULL,'admin','ordered a reprogram with matmul@1');
INSERT INTO "events" VALUES(15,1798209644549,'info','load','n1',1,NULL,'','loaded matmul@1 in 0.2 s');
INSERT INTO "events" VALUES(16,1798209644568,'info','reprogram_done','n1',1,NULL,'','reprogram done');
CREATE TABLE firmware (
  id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, version TEXT NOT NULL,
  description TEXT NOT NULL, added_by TEXT NOT NULL, added_at INTEGER NOT NULL, contents TEXT NOT NULL DEFAULT '{}',
  UNIQUE (name, version));
INSERT INTO "firmware" VALUES(1,'vadd','1','adds two vectors','admin',1798209639914,'{}');
INSERT INTO "firmware" VALUES(2,'matmul','1','multiplies two matrices','admin',1798209639966,'{}');
INSERT INTO "firmware" VALUES(3,'fft','1','Fourier transform; needs another shell','admin',1798209640029,'{}');
CREATE TABLE firmware_limits (name TEXT PRIMARY KEY, accounts TEXT NOT NULL, user_groups TEXT NOT NULL);
CREATE TABLE images (
  firmware INTEGER NOT NULL REFERENCES firmware ON DELETE CASCADE, digest TEXT NOT NULL,
  size INTEGER NOT NULL, uuid TEXT NOT NULL, platform TEXT NOT NULL, interface_uuid TEXT NOT NULL,
  kernels TEXT NOT NULL, PRIMARY KEY (firmware, digest));
INSERT INTO "images" VALUES(1,'d00e8b15b82ef4d507909fb634ee29ca281da0ff9c52b0e72192eb3d14927e15',1988,'f6161032-219e-39d4-561f-b3fd5163717b','davit_sim_base_1','','vadd');
INSERT INTO "images" VALUES(2,'aa578a0b5178aca2d196e8f819753bf385e8484bf52fbf7bfd4fb74e906c76a6',1994,'277ba574-e91b-351e-8763-3f7783da01be','davit_sim_base_1','','matmul');
INSERT INTO "images" VALUES(3,'9bb2a2d4192b642d955fd32f2e17ba62bbf9dfe0ea2c690c55209b9bf4b2be3f',1985,'8270178a-43e3-ce0b-c25d-7f33cd7d8941','davit_sim_dsp_1','','fft');
CREATE TABLE node_drains (node TEXT PRIMARY KEY, reason TEXT NOT NULL, lifting INTEGER NOT NULL);
INSERT INTO "node_drains" VALUES('n1','cables',0);
CREATE TABLE nodes (
  name TEXT PRIMARY KEY, agent_version TEXT NOT NULL, last_seen INTEGER NOT NULL,
  event_epoch INTEGER NOT NULL DEFAULT 0, last_event INTEGER NOT NULL DEFAULT 0);
INSERT INTO "nodes" VALUES('n1','0.1.0',1798209644550,1798209639748,5);
CREATE TABLE operations (
  id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, actor TEXT NOT NULL,
  firmware TEXT NOT NULL, version TEXT NOT NULL, deadline INTEGER NOT NULL, at_once INTEGER NOT NULL DEFAULT 0, max_failures INTEGER);
INSERT INTO "operations" VALUES(1,'reset','admin','','',1798296043094,0,NULL);
INSERT INTO "operations" VALUES(2,'reprogram','admin','matmul','1',1824129644304,0,NULL);
CREATE TABLE shell_changes (
  operation INTEGER PRIMARY KEY REFERENCES operations ON DELETE CASCADE, node TEXT NOT NULL,
  board TEXT NOT NULL, shell TEXT NOT NULL, old_shell TEXT NOT NULL, job INTEGER,
  stage TEXT NOT NULL, outcome TEXT NOT NULL, detail TEXT NOT NULL, since INTEGER NOT NULL,
  boot_id TEXT NOT NULL, booted_at INTEGER NOT NULL);
CREATE TABLE steps (
  operation INTEGER NOT NULL REFERENCES operations ON DELETE CASCADE, token INTEGER NOT NULL UNIQUE,
  node TEXT NOT NULL, position INTEGER NOT NULL, bdf TEXT NOT NULL, digest TEXT NOT NULL,
  state TEXT NOT NULL, detail TEXT NOT NULL, target TEXT NOT NULL DEFAULT '', previous TEXT NOT NULL DEFAULT '');
INSERT INTO "steps" VALUES(1,1466498071003741561,'n1',1,'0000:4b:00.1','','done','','','');
INSERT INTO "steps" VALUES(2,6408360687187813007,'n1',0,'0000:3b:00.1','aa578a0b5178aca2d196e8f819753bf385e8484bf52fbf7bfd4fb74e906c76a6','pending','','matmul@1','');
INSERT INTO "steps" VALUES(2,3123666001910521388,'n1',1,'0000:4b:00.1','aa578a0b5178aca2d196e8f819753bf385e8484bf52fbf7bfd4fb74e906c76a6','done','','matmul@1','');
CREATE TABLE usage (
  whole_day INTEGER NOT NULL, start INTEGER NOT NULL, user INTEGER NOT NULL, firmware TEXT NOT NULL,
  card_ms INTEGER NOT NULL, loads INTEGER NOT NULL, jobs INTEGER NOT NULL, queue_ms INTEGER NOT NULL,
  setup_ms INTEGER NOT NULL, PRIMARY KEY (whole_day, start, user, firmware)) WITHOUT ROWID;
CREATE TABLE usage_batches (node TEXT PRIMARY KEY, epoch INTEGER NOT NULL, id INTEGER NOT NULL);
CREATE INDEX steps_of_operation ON steps (operation);
CREATE INDEX pending_steps ON steps (node) WHERE state = 'pending';
CREATE INDEX changes ON events (id) WHERE actor != '';
CREATE INDEX routine_events ON events (id) WHERE actor = '';
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('events',16);
INSERT INTO "sqlite_sequence" VALUES('firmware',3);
INSERT INTO "sqlite_sequence" VALUES('operations',2);
COMMIT;
PRAGMA user_version = 4;
