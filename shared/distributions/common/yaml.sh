# shellcheck shell=sh
# Reads YAML or JSON, and prints each value after its place and a tab: ".spec.containers.0.name	etcd".
# It follows no alias, and fails on what it cannot read to the end.
flatten() {
  awk '
    function peek(ahead) { return substr(text, at + ahead, 1) }
    function spaceAt(ahead) { return peek(ahead) ~ /^[ \t\n]?$/ }
    function toLineEnd(  from) { from = at; while (peek(0) !~ /^\n?$/) at++; return substr(text, from, at - from) }
    function more(  c) {
      while ((c = peek(0)) != "") {
        if (c == "#") toLineEnd()
        else if (c == "\n") line = ++at
        else if (c == " " || c == "\t") at++
        else if (c == "&" || c == "!") while (!spaceAt(0)) at++
        else return 1
      }
      return 0
    }
    function isItem() { return peek(0) == "-" && spaceAt(1) }
    function quoted(  quote, word, c) {
      quote = peek(0)
      for (at++; (c = peek(0)) != ""; at++) {
        if (c == "\\" && quote == "\"") { at++; c = peek(0) }
        else if (c == quote) { at++; if (quote == "\"" || peek(0) != quote) return word }
        word = word c
      }
      exit 1
    }
    function scalar(inFlow,  word, c) {
      if (peek(0) == "\"" || peek(0) == "\047") return quoted()
      for (; (c = peek(0)) !~ /^\n?$/; at++) {
        if ((c == ":" && spaceAt(1)) || (c == "#" && spaceAt(-1)) || (inFlow && index(",]}", c))) break
        word = word c
      }
      sub(/[ \t]+$/, "", word)
      return word
    }
    function colon() { while (peek(0) == " ") at++; if (peek(0) != ":") return 0; at++; return 1 }
    function emit(place, word) { gsub(/[ ]*[\t\n][ \t\n]*/, " ", word); print place "\t" word }
    function flow(place,  end, count, key, from) {
      more()
      if (peek(0) != "[" && peek(0) != "{") { emit(place, scalar(1)); return }
      end = peek(0) == "[" ? "]" : "}"
      for (at++; more() && peek(0) != end;) {
        from = at
        if (end == "]") key = count++
        else { key = scalar(1); more(); colon() }
        flow(place "." key)
        if (more() && peek(0) == ",") at++
        if (at == from) exit 1
      }
      if (peek(0) != end) exit 1
      at++
    }
    function block(place, least,  column, count, word) {
      if (!more() || (column = at - line) < least) return
      if (peek(0) == "[" || peek(0) == "{") { flow(place); return }
      if (isItem()) {
        while (more() && at - line == column && isItem()) { at++; block(place "." count++, column + 1) }
        return
      }
      word = scalar(0)
      if (!colon()) {
        if (word ~ /^[|>][-+0-9]*$/) word = ""
        while (more() && at - line >= least) word = word (word == "" ? "" : " ") toLineEnd()
        emit(place, word)
        return
      }
      while (1) {
        block(place "." word, more() && isItem() ? column : column + 1)
        if (!more() || at - line != column || isItem()) return
        word = scalar(0)
        if (!colon()) exit 1
      }
    }
    { sub(/\r$/, "") }
    !/^(---|\.\.\.)[ ]*(#.*)?$/ { text = text $0 "\n" }
    END { at = line = 1; block("", 0); if (more()) exit 1 }
  '
}

flatten_file() { flatten <"$(reach "$1")"; }

# values FLATTENED PATTERN: prints the values whose whole place matches.
values() { printf '%s\n' "$1" | PLACE="^$2\$" awk -F '\t' '$1 ~ ENVIRON["PLACE"] { print $2 }'; }

# flag WORDS NAME: the last value of `--NAME=VALUE` or `--NAME VALUE` among words that are one to a line.
flag() {
  printf '%s\n' "$1" | NAME="^--?($2)" awk '
    wanted { value = $0; wanted = 0; next }
    $0 ~ ENVIRON["NAME"] "$" { wanted = 1 }
    $0 ~ ENVIRON["NAME"] "=" { value = substr($0, index($0, "=") + 1) }
    END { print value }'
}
