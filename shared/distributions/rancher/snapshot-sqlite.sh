# shellcheck shell=sh disable=SC2154
# A copy of k3s's live SQLite database. The server is never stopped, frozen or kept from writing.
COPY_TRIES=30

# sql FILE STATEMENT: read-only, with whichever SQLite the node has.
sql() {
  if has_sqlite3; then
    on_host sqlite3 -init /dev/null -batch -readonly -cmd '.timeout 10000' "$1" "$2"
  else
    on_host python3 -I -c 'import pathlib, sqlite3, sys
for row in sqlite3.connect(pathlib.Path(sys.argv[1]).as_uri() + "?mode=ro", 10, uri=True).execute(sys.argv[2]): print(*row)' "$1" "$2"
  fi
}

# A SQLite that is too old for -readonly counts as none.
has_sqlite3() { on_host sqlite3 -init /dev/null -batch -readonly :memory: 'SELECT 1' >/dev/null 2>&1; }
has_sqlite() { has_sqlite3 || on_host python3 -I -c 'import sqlite3' 2>/dev/null; }

# This value changes whenever the write-ahead log starts over.
log_header() { head -c 32 "$1-wal" 2>/dev/null | hex; }

# copy_files FROM TO: fails if the copy could be torn. SQLite changes a database only by copying pages from its log,
# so a later copy of the same log holds every page that changed meanwhile, and repairs the copy when that is opened.
copy_files() {
  rm -f "$2" "$2-wal"
  header=$(log_header "$1")
  cat "$1" >"$2" || fail "The database could not be copied to $SNAPSHOTS. Check the node's disk."
  if [ -z "$header" ]; then
    # A log may have come and gone, so the database must have stayed as it was.
    [ -z "$(log_header "$1")" ] && cmp -s "$1" "$2"
  else
    cat "$1-wal" >"$2-wal" && [ "$(log_header "$1")" = "$header" ]
  fi
}

copy_until_whole() {
  tries=1
  until copy_files "$1" "$2"; do
    [ $((tries += 1)) -le "$COPY_TRIES" ] ||
      fail "The database changed too fast to be copied, $COPY_TRIES times. Install sqlite3 3.27 or later on the node."
    sleep 0.1
  done
}

# All that can be told without SQLite: it starts as a database does, is made of whole pages, and has k3s's table.
looks_like_database() {
  page=$((0x0$(head -c 18 "$1" | tail -c 2 | hex)))
  [ "$(head -c 15 "$1")" = "SQLite format 3" ] && [ "$page" -gt 0 ] &&
    [ $(($(stat -c %s "$1") % (page == 1 ? 65536 : page))) -eq 0 ] && grep -qsE 'CREATE TABLE "?kine' "$1" "$1-wal"
}

is_sound() {
  [ "$(sql "$1" 'PRAGMA integrity_check')" = ok ] && [ "$(sql "$1" 'SELECT count(*) > 0 FROM kine')" = 1 ]
}

# snapshot_sqlite DATABASE TOKEN
snapshot_sqlite() {
  database=$(reach "$1")
  begin_snapshot "$database" "$database-wal"
  mkdir "$work/snapshot"
  copy=$work/snapshot/state.db
  damaged="The copy of $1 is damaged, so it was not kept. Check the node's disk, and that database."
  # One read transaction. SQLite's backup would start over at each of the server's writes.
  if has_sqlite && sql "$1" "VACUUM INTO '$UNFINISHED/snapshot/state.db'"; then
    log "SQLite has copied $1."
  else
    copy_until_whole "$database" "$copy"
    log "Copied $1 and its write-ahead log."
  fi
  looks_like_database "$copy" || fail "$damaged"
  if has_sqlite; then
    is_sound "$UNFINISHED/snapshot/state.db" || fail "$damaged"
    rm -f "$copy-shm"
    log "The copy passes SQLite's integrity check."
  else
    log "The node has neither sqlite3 nor python3, so only the form of the copy was checked."
  fi
  cat "$(reach "$2")" >"$work/snapshot/token"
  chmod 600 "$work/snapshot"/*
  keep_snapshot sqlite ''
}
