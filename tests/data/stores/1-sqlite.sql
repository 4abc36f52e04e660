BEGIN TRANSACTION;
CREATE TABLE toolwire_calls (
        id INTEGER PRIMARY KEY,
        at DOUBLE PRECISION NOT NULL,
        caller TEXT NOT NULL,
        session_id TEXT NOT NULL,
        trace_id TEXT NOT NULL,
        request_id TEXT NOT NULL,
        tool TEXT NOT NULL,
        version TEXT NOT NULL,
        code INTEGER NOT NULL,
        duration_ms DOUBLE PRECISION NOT NULL,
        arguments TEXT NOT NULL,
        details TEXT NOT NULL
    );
INSERT INTO "toolwire_calls" VALUES(1,1.79827533589620804782e+09,'shop','s','','18f4c1e3ec7054e4030414e571b56e57','pay','1.0.0',20000,41.214,'{"order":"订单 A17","cents":"９００"}','{"corrections":[{"field":"cents","rule":"text_to_number","from":"９００","to":900}],"repairs":1,"repaired":{"order":"订单 A17","cents":900}}');
INSERT INTO "toolwire_calls" VALUES(2,1.79827533593767642972e+09,'shop','s','','18f4c1e3eee90a2d19cbcb3b6b29b81a','pay','1.0.0',50001,7.695,'{"order":"A18","cents":0}','{"reason":"tool_error","executed":"yes","field":"","message":"余额不足"}');
INSERT INTO "toolwire_calls" VALUES(3,1.79827533594557499889e+09,'shop','s','','18f4c1e3ef61b098bf5a2d8197978404','ship','1.0.0',50002,100.832,'{}','{"reason":"deadline","executed":"unknown","field":"","message":"ship did not finish within 0.1 s. It may still take effect."}');
INSERT INTO "toolwire_calls" VALUES(4,1.79827533604656243323e+09,'shop','s','','18f4c1e3f566df3611dac1c3ca77fbb0','price','',40001,0.038,'','{"reason":"dependency_failed","executed":"no","field":"","message":"Not run: item 2 (ship) comes first and may still be running."}');
INSERT INTO "toolwire_calls" VALUES(5,1.79827533605290079115e+09,'shop','t','','r','pay','1.0.0',20000,4.661,'{"order":"A19","cents":5}','');
CREATE TABLE toolwire_claims (
        id TEXT PRIMARY KEY,
        caller TEXT NOT NULL,
        idempotency_key TEXT NOT NULL,
        fingerprint TEXT NOT NULL,
        tool TEXT NOT NULL,
        request_id TEXT NOT NULL,
        attempt TEXT NOT NULL,
        state TEXT NOT NULL,
        outcome TEXT,
        created_at DOUBLE PRECISION NOT NULL,
        lease_until DOUBLE PRECISION NOT NULL,
        expires_at DOUBLE PRECISION NOT NULL
    );
INSERT INTO "toolwire_claims" VALUES('690848f6824adb47d221:paid','shop','paid','b85c2585960d742808d95d22be578517','pay','18f4c1e3ec7054e4030414e571b56e57','18f4c1e3ec74ded008cb36deacf85716','done','{"code":20000,"data":{"result":"订单 A17: 900"},"error":null,"corrections":[{"field":"cents","from_":"９００","to":900,"rule":"text_to_number"}],"content":[],"tool_id":"pay","version":"1.0.0","request_id":"18f4c1e3ec7054e4030414e571b56e57","cost_time":38.755,"replayed":false}',1.79827533589696359631e+09,0.0,4.95187533593527221681e+09);
INSERT INTO "toolwire_claims" VALUES('690848f6824adb47d221:declined','shop','declined','db02d60fbbef68ab3fa4d3329210d2d6','pay','18f4c1e3eee90a2d19cbcb3b6b29b81a','18f4c1e3eeebf5d8b25f15f79cb0971e','done','{"code":50001,"data":{},"error":{"error_type":"business","error_field":"","error_msg":"余额不足","retryable":false,"reason":"tool_error","executed":"yes","retry_after":null,"problems":[]},"corrections":[],"content":[],"tool_id":"pay","version":"1.0.0","request_id":"18f4c1e3eee90a2d19cbcb3b6b29b81a","cost_time":3.119,"replayed":false}',1.79827533593817973133e+09,0.0,4.95187533594368553156e+09);
INSERT INTO "toolwire_claims" VALUES('690848f6824adb47d221:in doubt','shop','in doubt','25eac1f9062f22e3392720a0ff65b2e9','ship','18f4c1e3ef61b098bf5a2d8197978404','18f4c1e3ef660015dc6cc0ad6dbae450','running','',1798275335.94621,0.0,4.95187533660509586344e+09);
INSERT INTO "toolwire_claims" VALUES('690848f6824adb47d221:76109dd9ad499c82f708f0059f231d49','shop','76109dd9ad499c82f708f0059f231d49','a8cd4479d2ee7216ea3a4b752ca2bcff','pay','r','18f4c1e3f5ca498a03bf4827b18603ec','done','{"code":20000,"data":{"result":"A19: 5"},"error":null,"corrections":[],"content":[],"tool_id":"pay","version":"1.0.0","request_id":"r","cost_time":2.732,"replayed":false}',1.79827533605343389509e+09,0.0,4.95187533605594921125e+09);
CREATE TABLE toolwire_counts (
        span INTEGER NOT NULL,
        at BIGINT NOT NULL,
        tool TEXT NOT NULL,
        version TEXT NOT NULL,
        code INTEGER NOT NULL,
        bucket INTEGER NOT NULL,
        calls BIGINT NOT NULL,
        total_ms DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (span, at, tool, version, code, bucket)
    );
INSERT INTO "toolwire_counts" VALUES(60,1798275300,'pay','1.0.0',20000,6,1,41.214);
INSERT INTO "toolwire_counts" VALUES(60,1798275300,'','',20000,6,1,41.214);
INSERT INTO "toolwire_counts" VALUES(3600,1798272000,'pay','1.0.0',20000,6,1,41.214);
INSERT INTO "toolwire_counts" VALUES(3600,1798272000,'','',20000,6,1,41.214);
INSERT INTO "toolwire_counts" VALUES(60,1798275300,'pay','1.0.0',50001,4,1,7.695);
INSERT INTO "toolwire_counts" VALUES(60,1798275300,'','',50001,4,1,7.695);
INSERT INTO "toolwire_counts" VALUES(3600,1798272000,'pay','1.0.0',50001,4,1,7.695);
INSERT INTO "toolwire_counts" VALUES(3600,1798272000,'','',50001,4,1,7.695);
INSERT INTO "toolwire_counts" VALUES(60,1798275300,'ship','1.0.0',50002,8,1,100.832);
INSERT INTO "toolwire_counts" VALUES(60,1798275300,'','',50002,8,1,100.832);
INSERT INTO "toolwire_counts" VALUES(3600,1798272000,'ship','1.0.0',50002,8,1,100.832);
INSERT INTO "toolwire_counts" VALUES(3600,1798272000,'','',50002,8,1,100.832);
INSERT INTO "toolwire_counts" VALUES(60,1798275300,'(unknown)','',40001,0,1,0.038);
INSERT INTO "toolwire_counts" VALUES(60,1798275300,'','',40001,0,1,0.038);
INSERT INTO "toolwire_counts" VALUES(3600,1798272000,'(unknown)','',40001,0,1,0.038);
INSERT INTO "toolwire_counts" VALUES(3600,1798272000,'','',40001,0,1,0.038);
INSERT INTO "toolwire_counts" VALUES(60,1798275300,'pay','1.0.0',20000,3,1,4.661);
INSERT INTO "toolwire_counts" VALUES(60,1798275300,'','',20000,3,1,4.661);
INSERT INTO "toolwire_counts" VALUES(3600,1798272000,'pay','1.0.0',20000,3,1,4.661);
INSERT INTO "toolwire_counts" VALUES(3600,1798272000,'','',20000,3,1,4.661);
CREATE TABLE toolwire_keys (
        hash TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        authority TEXT NOT NULL,
        operator INTEGER NOT NULL,
        tools TEXT,
        rate DOUBLE PRECISION,
        rate_period DOUBLE PRECISION NOT NULL,
        created_at DOUBLE PRECISION NOT NULL,
        expires_at DOUBLE PRECISION,
        revoked_at DOUBLE PRECISION
    );
INSERT INTO "toolwire_keys" VALUES('0df090428118b93495e6bbad16219a80fa4a5c34b2c3d494b238adbbaf409ccc','shop','sensitive',0,NULL,NULL,1.0,1.79827533442136168482e+09,NULL,NULL);
INSERT INTO "toolwire_keys" VALUES('46e431e98345a48af1ea6497af9603849622bf2d95ab294837d1e978ada8f162','limited','admin',0,'["pri*"]',NULL,1.0,1798275334.42332,NULL,NULL);
INSERT INTO "toolwire_keys" VALUES('2bb3a0a1d93fa10e8bfc02079b597c11e59227a0a6be093688b10275dbdddca2','revoked','common',0,NULL,NULL,1.0,1.79827533442473077771e+09,NULL,1.79827533498218607903e+09);
CREATE TABLE toolwire_meta (
        id TEXT PRIMARY KEY,
        format INTEGER NOT NULL,
        revision BIGINT NOT NULL DEFAULT 0,
        dropped_calls BIGINT NOT NULL DEFAULT 0,
        levels TEXT
    );
INSERT INTO "toolwire_meta" VALUES('593c1cbdc9d5130cb9d47c72850a5547',1,5,0,NULL);
CREATE TABLE toolwire_mistakes (
        tool TEXT NOT NULL,
        day BIGINT NOT NULL,
        field TEXT NOT NULL,
        rule TEXT NOT NULL,
        calls BIGINT NOT NULL,
        example TEXT NOT NULL,
        PRIMARY KEY (tool, day, field, rule)
    );
INSERT INTO "toolwire_mistakes" VALUES('pay',1798243200,'cents','text_to_number',1,'"９００" → 900');
CREATE TABLE toolwire_rollouts (
        tool TEXT NOT NULL,
        version TEXT NOT NULL,
        percent DOUBLE PRECISION,
        PRIMARY KEY (tool, version)
    );
INSERT INTO "toolwire_rollouts" VALUES('price','1.1',100.0);
CREATE TABLE toolwire_sign_ins (
        hash TEXT PRIMARY KEY,
        expires_at DOUBLE PRECISION NOT NULL
    );
CREATE TABLE toolwire_versions (
        tool TEXT NOT NULL,
        version TEXT NOT NULL,
        name TEXT NOT NULL,
        canary DOUBLE PRECISION,
        PRIMARY KEY (tool, version)
    );
INSERT INTO "toolwire_versions" VALUES('price','1.1','price',0.0);
INSERT INTO "toolwire_versions" VALUES('price','1.0','price',NULL);
CREATE UNIQUE INDEX toolwire_keys_name ON toolwire_keys (name) WHERE revoked_at IS NULL;
CREATE INDEX toolwire_claims_expiry ON toolwire_claims (expires_at);
CREATE INDEX toolwire_claims_unsettled ON toolwire_claims (created_at) WHERE state <> 'done';
CREATE INDEX toolwire_calls_caller ON toolwire_calls (caller, id);
CREATE INDEX toolwire_calls_tool ON toolwire_calls (tool, id);
CREATE INDEX toolwire_calls_session ON toolwire_calls (session_id, id);
CREATE INDEX toolwire_calls_request ON toolwire_calls (request_id);
CREATE INDEX toolwire_calls_trace ON toolwire_calls (trace_id, id) WHERE trace_id <> '';
CREATE INDEX toolwire_calls_failed ON toolwire_calls (id) WHERE code <> 20000;
CREATE INDEX toolwire_calls_code ON toolwire_calls (code, id) WHERE code <> 20000;
CREATE INDEX toolwire_counts_tool ON toolwire_counts (tool, span, at);
COMMIT;
