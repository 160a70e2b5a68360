"""The tables of the latest format, in the SQL that both backends share. `{bytes}` is a backend's type for those."""

TABLES = {
    "log": """CREATE TABLE log (
        seq {integer} PRIMARY KEY,
        time bigint NOT NULL,
        kind text NOT NULL,
        owner text,
        slate bigint,
        body {bytes} NOT NULL,
        events {bytes},
        checksum bigint NOT NULL
    )""",
    "keys": "CREATE TABLE keys (owner text PRIMARY KEY, bucket integer NOT NULL, wrapped {bytes} NOT NULL) {by_key}",
    "master_keys": """CREATE TABLE master_keys (
        bucket integer PRIMARY KEY, secret {bytes} NOT NULL, due integer NOT NULL
    )""",
    "expired": """CREATE TABLE expired (
        owner text, policy text, slates bigint NOT NULL, PRIMARY KEY (owner, policy)
    ) {by_key}""",
    "event_ids": "CREATE TABLE event_ids (id text PRIMARY KEY, seq bigint NOT NULL) {by_key}",
    "upkeep": "CREATE TABLE upkeep (id integer PRIMARY KEY, scrubbed bigint NOT NULL, probe text)",
}
INDEXES = {
    "feedback": "ON log (slate) WHERE slate IS NOT NULL",
    "settings": "ON log (seq) WHERE kind = 'settings'",
    "erasing": "ON log (seq) WHERE kind = 'erasing'",
    "erasures": "ON log (seq) WHERE kind = 'erasure'",
    "tombstones": "ON log (seq) WHERE kind = 'tombstone'",
    "expiries": "ON log (seq) WHERE kind = 'expiry'",
    "experiments": "ON log (seq) WHERE kind = 'experiment'",
    "blocks": "ON log (seq) WHERE kind = 'block'",
    "networks": "ON log (seq) WHERE kind = 'network'",
    "imports": "ON log (seq) WHERE kind = 'import'",
    "duplicates": "ON log (seq) WHERE kind = 'duplicate'",
    "revisions": "ON log (seq) WHERE kind = 'revision'",
    "changes": "ON log (seq) WHERE kind = 'change'",
    "buckets": "ON keys (bucket)",
}
INSERT = "INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?, ?)"


def statements(**dialect: str) -> list[str]:
    return [
        *(table.format(**dialect) for table in TABLES.values()),
        *(f"CREATE INDEX {name} {index}" for name, index in INDEXES.items()),
        "INSERT INTO upkeep VALUES (0, 0, NULL)",
    ]
