/* csv.split and csv.decode, which each read one record of RFC 4180. */

/* Pushes the cell after an opening quote, and returns what follows its closing one. */
static const char *csv_quoted(lua_State *L, const char *at, const char *end, int cell) {
  luaL_Buffer text;
  luaL_buffinit(L, &text);
  for (;;) {
    const char *quote = memchr(at, '"', (size_t)(end - at));
    if (!quote) luaL_error(L, "bad CSV: cell %d has no closing quote", cell);
    int doubled = quote + 1 < end && quote[1] == '"';
    luaL_addlstring(&text, at, (size_t)(quote + doubled - at));
    at = quote + 1 + doubled;
    if (!doubled) break;
  }
  luaL_pushresult(&text);
  return at;
}

static int spells(const char *text, size_t size, const char *word, size_t word_size) {
  if (size != word_size) return 0;
  for (size_t i = 0; i < size; i++)
    if (tolower(text[i]) != word[i]) return 0;
  return 1;
}

static void csv_typed(lua_State *L, const char *at, const char *end) {
  size_t size = (size_t)(end - at);
  if (size > 0 && after_number(at) == end && push_number(L, at, end)) return;
  int null = spells(at, size, "na", 2) || spells(at, size, "n/a", 3) || spells(at, size, "nan", 3) ||
             spells(at, size, "null", 4);
  if (size == 0 || null) lua_pushnil(L);
  else lua_pushlstring(L, at, size);
}

/* After the line can come a table of names, and then a delimiter. */
static int csv_read(lua_State *L, int typed) {
  size_t size, delimiter_size;
  const char *at = luaL_checklstring(L, 1, &size), *end = at + size;
  int named = lua_istable(L, 2), last = named || lua_isnil(L, 2) ? 3 : 2;
  const char delimiter = *luaL_optlstring(L, last, ",", &delimiter_size);
  luaL_argcheck(L, delimiter_size == 1 && delimiter != '"', last, "a delimiter is one byte, and not a quote");
  end -= end > at && end[-1] == '\n';
  end -= end > at && end[-1] == '\r';

  int most = 1;
  for (const char *byte = at; byte < end; byte++) most += *byte == delimiter;
  lua_createtable(L, named ? 0 : most, named ? most : 0);
  for (int cell = 1;; cell++, at++) {
    if (named) lua_rawgeti(L, 2, cell);
    if (at < end && *at == '"') {
      at = csv_quoted(L, at + 1, end, cell);
      if (at < end && *at != delimiter) luaL_error(L, "bad CSV: cell %d goes on after its closing quote", cell);
    } else {
      const char *start = at;
      while (at < end && *at != delimiter) at++;
      if (typed) csv_typed(L, start, at);
      else lua_pushlstring(L, start, (size_t)(at - start));
    }
    if (!named) lua_rawseti(L, -2, cell);
    else if (lua_toboolean(L, -2)) lua_rawset(L, -3);
    else lua_pop(L, 2);
    if (at == end) return 1;
  }
}

static int csv_split(lua_State *L) { return csv_read(L, 0); }
static int csv_decode(lua_State *L) { return csv_read(L, 1); }
