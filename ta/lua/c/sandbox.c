/*
 * Lua 5.4 as one unit, with the entries that src/lib.rs calls. It is trusted, and no script or row is.
 * There is one interpreter in a process. No jump leaves an entry, or crosses a frame of Rust's.
 */

/* Lua includes these, and their guards make that do nothing. Of <ctype.h> it must not even get the macros. */
#define __NO_CTYPE 1
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <limits.h>
#include <locale.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "meter.h"
#include "libc.h"
#include "heap.h"
#include "interpreter.h"
#include "json.h"
#include "csv.h"
#include "library.h"
#include "image.h"

#define CALL_STEPS 1000000

/* These four are as in src/lib.rs. */
enum type { BOOL = 1, INT32, INT64, FLOAT32, FLOAT64, STRING };
enum task { FILTER, MAP, FIRST, NEXT, FINISH };

struct cell {
  TString *name;
  /* The value, or the size of a string. */
  uint64_t word;
  const char *text;
  uint16_t max_bytes;
  uint8_t type, null;
};

struct request {
  /* The code to compile or the name to make, and afterwards the message of a failure. */
  const char *text;
  size_t size;
  /* What was made of it, or the script to call. */
  void *handle;
  const struct cell *inputs;
  struct cell *outputs;
  uint32_t input_count, output_count, task, kept, line, steps;
};

/* Whether the stack holds an acc, and where the call that gave it returned. */
static int folding;
static const Instruction *returned;

/* What an error means, should one be raised now. */
static enum outcome blame;

static uint32_t line_of(const Instruction *after) {
  for (GCObject *object = G(image.L)->fixedgc; object; object = object->next) {
    const Proto *code = (Proto *)object;
    if (object->tt == LUA_VPROTO && after > code->code && after <= code->code + code->sizecode)
      return (uint32_t)luaG_getfuncline(code, pcRel(after, code));
  }
  return 0;
}

/* Takes the message from the error on the stack, and the line from the message if it has one.
 * Nothing would catch another error here, so it must not allocate. */
static void explain(lua_State *L, struct request *request) {
  static char numeral[MAXNUMBER2STR];
  TValue *error = s2v(L->top.p - 1);
  const char *text = "the error is neither a string nor a number";
  if (ttisstring(error)) text = getstr(tsvalue(error)), request->size = tsslen(tsvalue(error));
  else if (ttisnumber(error)) text = numeral, request->size = (size_t)tostringbuff(error, numeral);
  else request->size = strlen(text);
  request->text = text;
  if (strncmp(text, "lua:", 4) != 0) return;
  uint32_t line = 0;
  const char *at = text + 4;
  while (isdigit(*at) && line < 100000) line = 10 * line + (uint32_t)(*at++ - '0');
  if (line == 0 || strncmp(at, ": ", 2) != 0) return;
  request->line = line, request->text = at + 2, request->size -= (size_t)(at + 2 - text);
}

/* Runs `work` under the limits. After a failure the state is good for nothing but a reset. */
static enum outcome guard(Pfunc work, struct request *request, long steps) {
  steps_left = steps, stopped = FINE, place = NULL, request->line = 0;
  if (__builtin_setjmp(escape) == 0) {
    if (luaD_rawrunprotected(image.L, work, request) == LUA_OK) return FINE;
    explain(image.L, request);
    stopped = blame;
  } else {
    request->size = 0;
  }
  image.torn = 1, folding = 0;
  return stopped;
}

static void push_row(lua_State *L, const struct request *request) {
  lua_createtable(L, 0, (int)request->input_count);
  Table *row = hvalue(s2v(L->top.p - 1));
  for (const struct cell *cell = request->inputs; cell < request->inputs + request->input_count; cell++) {
    union { uint64_t word; double number; } bits = {cell->word};
    if (cell->null) continue;
    else if (cell->type == STRING) lua_pushlstring(L, cell->text, cell->word);
    else if (cell->type == BOOL) lua_pushboolean(L, cell->word != 0);
    else if (cell->type >= FLOAT32) lua_pushnumber(L, bits.number);
    else lua_pushinteger(L, (lua_Integer)cell->word);
    TValue name;
    setsvalue(L, &name, cell->name);
    luaH_set(L, row, &name, s2v(L->top.p - 1));
    L->top.p--;
  }
  invalidateTMcache(row);
}

static int is_utf8(const char *text, size_t size) {
  for (const char *end = text + size; text && text < end;) text = uchar(*text) < 0x80 ? text + 1 : utf8_decode(text, NULL, 1);
  return text != NULL;
}

/* Converts the value on the stack as Lua would, but never rounds to an integer or cuts. Returns what it is not. */
static const char *convert(lua_State *L, struct cell *cell) {
  int fits;
  size_t size;
  if (cell->type == BOOL) {
    cell->word = (uint64_t)lua_toboolean(L, -1);
    return lua_isboolean(L, -1) ? NULL : "a bool";
  }
  if (cell->type == STRING) {
    if (!(cell->text = lua_tolstring(L, -1, &size))) return "a string";
    cell->word = size;
    if (size > cell->max_bytes)
      luaL_error(L, "%s has %I bytes, and its maxBytes is %d", getstr(cell->name), (lua_Integer)size, cell->max_bytes);
    if (!is_utf8(cell->text, size)) luaL_error(L, "%s is not UTF-8", getstr(cell->name));
    return NULL;
  }
  if (cell->type < FLOAT32) {
    lua_Integer integer = lua_tointegerx(L, -1, &fits);
    cell->word = (uint64_t)integer;
    if (cell->type == INT32) return fits && integer == (int32_t)integer ? NULL : "an int32";
    return fits ? NULL : "an int64";
  }
  union { double number; uint64_t word; } bits = {lua_tonumberx(L, -1, &fits)};
  if (cell->type == FLOAT32) bits.number = (float)bits.number;
  cell->word = bits.word;
  return fits && __builtin_isfinite(bits.number) ? NULL : cell->type == FLOAT32 ? "a finite float32" : "a finite float64";
}

/* Reads the fields of the table in slot 1. Their values stay on the stack, which keeps their strings. */
static void read_fields(lua_State *L, struct request *request) {
  int none = lua_isnil(L, 1);
  blame = RESULT;
  if (!none && !lua_istable(L, 1)) luaL_error(L, "it returned a %s, and not a table of its fields", luaL_typename(L, 1));
  luaL_checkstack(L, (int)request->output_count + 8, NULL);
  for (struct cell *cell = request->outputs; cell < request->outputs + request->output_count; cell++) {
    setsvalue2s(L, L->top.p, cell->name);
    L->top.p++;
    blame = ERROR;
    cell->null = none || lua_gettable(L, 1) == LUA_TNIL;
    blame = RESULT;
    const char *wanted = cell->null ? NULL : convert(L, cell);
    if (!wanted) continue;
    if (lua_isstring(L, -1)) {
      const char *form = lua_type(L, -1) == LUA_TSTRING ? "%s must be %s, and is \"%s\"" : "%s must be %s, and is %s";
      luaL_error(L, form, getstr(cell->name), wanted, lua_tostring(L, -1));
    }
    luaL_error(L, "%s must be %s, and is a %s", getstr(cell->name), wanted, luaL_typename(L, -1));
  }
}

static void call(lua_State *L, void *argument) {
  struct request *request = argument;
  blame = ERROR;
  if (request->task >= NEXT) reset_tables(L);
  if (request->task == FINISH) {
    place = returned;
    return read_fields(L, request);
  }

  /* A closure of its own for each call, so that a script can replace even _ENV. */
  LClosure *script = luaF_newLclosure(L, 1);
  script->p = request->handle;
  setclLvalue2s(L, L->top.p, script);
  L->top.p++;
  luaF_initupvals(L, script);
  setobj(L, script->upvals[0]->v.p, getGtable(L));
  if (request->task >= FIRST) lua_rotate(L, 1, 1);
  push_row(L, request);
  lua_call(L, lua_gettop(L) - 1, 1);
  returned = place;
  request->kept = (uint32_t)lua_toboolean(L, 1);
  if (request->task == MAP && request->kept) read_fields(L, request);
}

static void compile(lua_State *L, void *argument) {
  struct request *request = argument;
  /* With this before it on its first line, the code is a function's body, which it cannot close. */
  lua_pushstring(L, request->task >= FIRST ? "local acc, row = ...; " : "local row = ...; ");
  lua_pushlstring(L, request->text, request->size);
  lua_concat(L, 2);
  size_t size;
  const char *code = lua_tolstring(L, -1, &size);
  blame = SYNTAX;
  if (luaL_loadbufferx(L, code, size, "=lua", "t") != LUA_OK) lua_error(L);
  request->handle = clLvalue(s2v(L->top.p - 1))->p;
  lua_insert(L, 1);
  lua_settop(L, 1);
  tidy(L, request->handle);
  pin(L);
}

static void name(lua_State *L, void *argument) {
  struct request *request = argument;
  lua_pushlstring(L, request->text, request->size);
  request->handle = tsvalue(s2v(L->top.p - 1));
  pin(L);
}

static void finish(lua_State *L, void *unused) { finish_image(L); }

static _Bool taken;

/* `memory` has MEMORY_BYTES, which are far more than the libraries take. */
_Bool sandbox_open(char *memory, const struct host *functions) {
  if (__atomic_test_and_set(&taken, __ATOMIC_ACQUIRE)) return 0;
  host = *functions, steps_left = LONG_MAX, folding = 0;
  begin_image(memory);
  return 1;
}

void sandbox_close(void) { __atomic_clear(&taken, __ATOMIC_RELEASE); }

/* The parser's time is bounded by the code's size. */
enum outcome sandbox_compile(struct request *request) { return guard(compile, request, LONG_MAX); }
enum outcome sandbox_name(struct request *request) { return guard(name, request, LONG_MAX); }
enum outcome sandbox_finish(struct request *request) { return guard(finish, request, LONG_MAX); }

enum outcome sandbox_call(struct request *request) {
  if (request->task < NEXT || !folding) {
    reset();
    if (request->task >= FIRST) lua_pushnil(image.L);
  }
  folding = request->task == FIRST || request->task == NEXT;
  enum outcome outcome = guard(call, request, CALL_STEPS);
  request->steps = (uint32_t)(CALL_STEPS - steps_left), steps_left = LONG_MAX;
  if (outcome != FINE && request->line == 0) request->line = line_of(place);
  return outcome;
}
