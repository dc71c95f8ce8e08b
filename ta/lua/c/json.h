/* json.decode. A Lua string ends with a NUL, which no rule here accepts, so none reads past it. */

#define JSON_DEPTH 64

struct json {
  lua_State *L;
  const char *start, *at;
};

static void json_expect(struct json *json, int found, const char *what) {
  if (!found) luaL_error(json->L, "bad JSON: expected %s at byte %d", what, (int)(json->at - json->start) + 1);
}

static void json_skip_spaces(struct json *json) {
  while (*json->at == ' ' || *json->at == '\n' || *json->at == '\r' || *json->at == '\t') json->at++;
}

static int json_take(struct json *json, char wanted) {
  json_skip_spaces(json);
  return *json->at == wanted && json->at++;
}

static const char *after_digits(const char *at) {
  while (isdigit(*at)) at++;
  return at;
}

/* Returns the end of the JSON number that starts here, or else its start. */
static const char *after_number(const char *start) {
  const char *at = start + (*start == '-');
  if (!isdigit(*at)) return start;
  at = *at == '0' ? at + 1 : after_digits(at);
  if (*at == '.' && isdigit(at[1])) at = after_digits(at + 1);
  if (*at != 'e' && *at != 'E') return at;
  const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
  return isdigit(*exponent) ? after_digits(exponent) : at;
}

/* It is an integer unless it has a point or an exponent, or does not fit. Returns 0 for one that is too long. */
static int push_number(lua_State *L, const char *start, const char *end) {
  char numeral[L_MAXLENNUM + 1];
  if (end - start > L_MAXLENNUM) return 0;
  memcpy(numeral, start, (size_t)(end - start));
  numeral[end - start] = 0;
  return lua_stringtonumber(L, numeral) != 0;
}

/* Reads the four digits after \u. */
static unsigned long json_code_unit(struct json *json) {
  unsigned long unit = 0;
  for (int digit = 0; digit < 4; digit++) {
    json_expect(json, isxdigit(*json->at), "a hexadecimal digit");
    unit = unit << 4 | (unsigned long)luaO_hexavalue(*json->at++);
  }
  return unit;
}

static void json_escape(struct json *json, luaL_Buffer *text) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  if (*json->at != 'u') {
    const char *letter = memchr(letters, *json->at, sizeof(letters) - 1);
    json_expect(json, letter != NULL, "an escape");
    luaL_addchar(text, meanings[letter - letters]);
    json->at++;
    return;
  }
  json->at++;
  unsigned long code = json_code_unit(json);
  if (code >> 10 == 0x36 && json->at[0] == '\\' && json->at[1] == 'u') {
    struct json ahead = {json->L, json->start, json->at + 2};
    unsigned long low = json_code_unit(&ahead);
    if (low >> 10 == 0x37) code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)), *json = ahead;
  }
  char bytes[UTF8BUFFSZ];
  int size = luaO_utf8esc(bytes, code >> 11 == 0x1b ? 0xfffd : code); /* half of a pair is no character */
  luaL_addlstring(text, bytes + UTF8BUFFSZ - size, (size_t)size);
}

/* Reads what follows an opening quote. Inlined, its buffer would be on the stack once for each level. */
__attribute__((noinline)) static void json_string(struct json *json) {
  luaL_Buffer text;
  luaL_buffinit(json->L, &text);
  for (;;) {
    const char *end = json->at;
    while (uchar(*end) >= ' ' && *end != '"' && *end != '\\') end++;
    luaL_addlstring(&text, json->at, (size_t)(end - json->at));
    json->at = end;
    json_expect(json, *end == '"' || *end == '\\', "a closing quote");
    if (*json->at++ == '"') break;
    json_escape(json, &text);
  }
  luaL_pushresult(&text);
}

static int json_word(struct json *json, const char *word, size_t size) {
  return strncmp(json->at, word, size) == 0 && (json->at += size);
}

static void json_value(struct json *json, int depth) {
  lua_State *L = json->L;
  if (depth > JSON_DEPTH) luaL_error(L, "bad JSON: nested more than %d deep", JSON_DEPTH);
  luaL_checkstack(L, 8, NULL);
  if (json_take(json, '"')) {
    json_string(json);
  } else if (json_take(json, '{')) {
    lua_newtable(L);
    if (json_take(json, '}')) return;
    do {
      json_expect(json, json_take(json, '"'), "a key");
      json_string(json);
      json_expect(json, json_take(json, ':'), "a colon");
      json_value(json, depth + 1);
      lua_rawset(L, -3);
    } while (json_take(json, ','));
    json_expect(json, json_take(json, '}'), "a comma or }");
  } else if (json_take(json, '[')) {
    lua_newtable(L);
    if (json_take(json, ']')) return;
    lua_Integer count = 0;
    do {
      json_value(json, depth + 1);
      lua_rawseti(L, -2, ++count);
    } while (json_take(json, ','));
    json_expect(json, json_take(json, ']'), "a comma or ]");
  } else if (json_word(json, "null", 4)) {
    lua_pushnil(L);
  } else if (json_word(json, "true", 4)) {
    lua_pushboolean(L, 1);
  } else if (json_word(json, "false", 5)) {
    lua_pushboolean(L, 0);
  } else {
    const char *end = after_number(json->at);
    json_expect(json, push_number(L, json->at, end), "a value");
    json->at = end;
  }
}

static int json_decode(lua_State *L) {
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  struct json json = {L, text, text};
  json_value(&json, 0);
  json_skip_spaces(&json);
  json_expect(&json, json.at == text + size, "the end");
  return 1;
}
