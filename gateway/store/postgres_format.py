"""The tables of the PostgreSQL store, and the function that makes one change in them.

Keys and texts are `bytea`, since they may hold NUL and must sort by their bytes. Expiry goes by the server's
clock, so replicas need not agree on the time.
"""

FORMAT = 3  # the first that PostgreSQL has held

NOW = "date_part('epoch', clock_timestamp())"

# At these levels a writer would not see what was committed while it waited for its locks.
SEES_THE_PAST = "current_setting('transaction_isolation') IN ('repeatable read', 'serializable')"

# Processes that start together take turns at making the tables. The first number keeps our advisory locks
# apart from those of other programs.
TAKE_TURNS = "SELECT pg_advisory_xact_lock(1413969785, -1)"

TABLES = f"""
CREATE TABLE gateway_format AS SELECT {FORMAT} AS number;
CREATE TABLE gateway_batches (run bytea, version integer, body bytea NOT NULL, PRIMARY KEY (run, version));
CREATE TABLE gateway_marks (
    key bytea, field bytea, expires float8 NOT NULL, value bytea NOT NULL, PRIMARY KEY (key, field));
CREATE TABLE gateway_pieces (key bytea PRIMARY KEY, expires float8 NOT NULL, content bytea NOT NULL);
CREATE INDEX ON gateway_marks (expires);
CREATE INDEX ON gateway_pieces (expires);
"""

# A change is one call, and so one round trip. Its items come as parallel arrays, each item with its kind. The
# result is NULL, or why the change was refused: `conflict`, `taken`, or the position of a count.
#
# Every writer first locks the keys that it touches, in one order, so that a check holds until the commit and
# no two writers deadlock. Keys share 1,024 locks, since the server has room for only so many.
COMMIT_FUNCTION = f"""
CREATE FUNCTION gateway_commit(
    the_run bytea, the_version integer, the_batch bytea,
    kinds text[], keys bytea[], fields bytea[], texts bytea[], lasts float8[], limits numeric[]
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    item record;
    held bytea;
    position integer := 0;
    now float8;
BEGIN
    IF {SEES_THE_PAST} THEN RAISE 'its transactions must be `read committed`'; END IF;
    PERFORM pg_advisory_xact_lock(1413969785, shared) FROM (
        SELECT DISTINCT hashtext(encode(key, 'hex')) & 1023 AS shared FROM unnest(keys || the_run) AS key
        WHERE key IS NOT NULL ORDER BY 1) AS locks;
    now := {NOW};

    FOR item IN SELECT * FROM unnest(kinds, keys, fields, texts, limits) AS t(kind, key, field, value, most)
        WHERE t.kind IN ('claim', 'count', 'expected')
    LOOP
        IF item.kind = 'claim' THEN
            PERFORM FROM gateway_marks WHERE key = item.key AND field != item.field AND expires > now;
            IF FOUND THEN RETURN 'taken'; END IF;
        ELSIF item.kind = 'expected' OR item.most IS NOT NULL THEN
            SELECT value INTO held FROM gateway_marks
                WHERE key = item.key AND field = item.field AND expires > now;
            IF item.kind = 'expected' THEN
                IF held IS DISTINCT FROM item.value THEN RETURN 'conflict'; END IF;
            ELSIF coalesce(encode(held, 'escape')::numeric, 0) >= item.most THEN
                RETURN position::text;
            END IF;
        END IF;
        position := position + (item.kind = 'count')::integer;
    END LOOP;

    IF the_run IS NOT NULL THEN
        IF the_version != (SELECT coalesce(max(version) + 1, 0) FROM gateway_batches WHERE run = the_run) THEN
            RETURN 'conflict';
        END IF;
        INSERT INTO gateway_batches VALUES (the_run, the_version, the_batch);
    END IF;

    FOR item IN SELECT * FROM unnest(kinds, keys, fields, texts, lasts) AS t(kind, key, field, value, seconds)
        WHERE t.kind != 'expected'
    LOOP
        IF item.kind = 'run' THEN
            DELETE FROM gateway_batches WHERE run = item.key;
        ELSIF item.kind = 'piece' THEN
            DELETE FROM gateway_pieces WHERE key = item.key;
            INSERT INTO gateway_pieces SELECT item.key, now + item.seconds, item.value
                WHERE item.value IS NOT NULL;
        ELSIF item.value IS NULL THEN
            DELETE FROM gateway_marks WHERE key = item.key AND field = item.field;
        ELSE
            INSERT INTO gateway_marks AS old VALUES (item.key, item.field, now + item.seconds, item.value)
            ON CONFLICT (key, field) DO UPDATE SET expires = excluded.expires, value = CASE
                WHEN item.kind != 'count' OR old.expires <= now THEN item.value
                ELSE (encode(old.value, 'escape')::numeric + encode(item.value, 'escape')::numeric)
                    ::text::bytea
            END;
        END IF;
    END LOOP;
    RETURN NULL;
END $$
"""
