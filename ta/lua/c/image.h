/*
 * The *image* is the interpreter as it is once the libraries and the scripts are in. A copy of it, the *snapshot*, is
 * put back before each call, and the heap is emptied. So every call starts from the very same bytes, and its result,
 * its steps and its memory follow from its row alone.
 *
 *   | the libraries' strings | the state and all tables | code and its strings | the call's heap |   | snapshot |
 *
 * Strings and code never change, and the collector is kept off them. So at most the second part is copied, and of that
 * mostly just the state and the stack. The tests compare the whole image after each reset.
 */

#define NAMES_BYTES (8 << 10)
#define CALL_BYTES (512 << 10)
#define GARBAGE_BYTES (32 << 10) /* the least between two runs of the collector */
#define TABLES 10

static struct {
  lua_State *L;
  char *start, *names, *changing, *changing_end, *end;
  /* From a byte to its copy in the snapshot. */
  size_t distance;
  Table *tables[TABLES];
  /* Whether a call was stopped, perhaps half way through changing anything. */
  int torn;
} image;

#define saved(pointer) ((__typeof__(pointer))((char *)(pointer) + image.distance))

static void put_back(void *start, size_t size) { __builtin_memcpy(start, saved(start), size); }

/* Lua gives the type of a new object as its old size. */
static void *reallocate_library(void *unused, void *old, size_t old_size, size_t size) {
  if (old || old_size != LUA_TSTRING || image.names + size > image.changing) return reallocate(NULL, old, old_size, size);
  image.names += rounded(size);
  return image.names - rounded(size);
}

/* Takes all objects but tables from the collector, for good. */
static void pin(lua_State *L) {
  global_State *g = G(L);
  int tables = 0;
  for (GCObject **link = &g->allgc; *link != obj2gco(L);) {
    GCObject *object = *link;
    if (object->tt == LUA_VTABLE) {
      image.tables[tables++] = gco2t(object);
      link = &object->next;
      continue;
    }
    if (object->tt == LUA_VLNGSTR) luaS_hashlongstr(gco2ts(object));
    *link = object->next;
    object->next = g->fixedgc, g->fixedgc = object;
    set2gray(object);
  }
  lua_settop(L, 0);
}

/* The image must be compact, so its blocks take the first hole that fits. */
static void *reallocate_code(void *unused, void *old, size_t old_size, size_t size) {
  if (size > 0 && !find_hole(0, rounded(size))) return NULL;
  void *block = size > 0 ? reallocate(NULL, NULL, 0, size) : NULL;
  if (block && old) memcpy(block, old, size < old_size ? size : old_size);
  if (old) reallocate(NULL, old, old_size, 0);
  return block;
}

#define move_down(L, vector, count) ((vector) = luaM_saferealloc_(L, vector, sizeof(*(vector)) * (count), sizeof(*(vector)) * (count)))

/* Frees what the parser has left, and moves the largest parts of the code into those holes. */
static void tidy(lua_State *L, Proto *code) {
  luaC_fullgc(L, 1);
  luaE_setdebt(G(L), -MAX_LMEM / 2);
  move_down(L, code->k, code->sizek);
  move_down(L, code->code, code->sizecode);
  move_down(L, code->lineinfo, code->sizelineinfo);
  move_down(L, code->abslineinfo, code->sizeabslineinfo);
}

static void begin_image(char *memory) {
  image.start = image.names = memory;
  heap.start = image.changing = memory + NAMES_BYTES, heap.end = memory + MEMORY_BYTES;
  empty_heap();
  lua_State *L = image.L = lua_newstate(reallocate_library, NULL);
  luaE_setdebt(G(L), -MAX_LMEM / 2);
  open_libraries(L);
  pin(L);
  /* The registry holds each table, so that none is freed while a script has taken its name away. */
  Table *registry = hvalue(&G(L)->l_registry);
  luaH_resizearray(L, registry, LUA_RIDX_LAST + TABLES);
  for (int i = 0; i < TABLES; i++) sethvalue(L, &registry->array[LUA_RIDX_LAST + i], image.tables[i]);
  G(L)->frealloc = reallocate_code;
  image.changing_end = heap.next;
}

/*
 * The next run comes when what is in use has doubled, or half of the rest has gone. Until then the lowest holes are
 * filled first. Otherwise small objects would lie all over the heap, and leave no room for a large one.
 */
static void pace_collector(lua_State *L) {
  global_State *g = G(L);
  l_mem used = (l_mem)gettotalbytes(g) - (l_mem)gettotalbytes(saved(g)), half = (heap.end - heap.start - used) / 2;
  l_mem allowed = used < half ? used : half;
  luaE_setdebt(g, -(allowed > GARBAGE_BYTES ? allowed : GARBAGE_BYTES));
  find_hole(0, GRANULE);
}

static void will_change(void *block, size_t size) {
  if (image.changing_end < (char *)block + size) image.changing_end = (char *)block + size;
}

static size_t stack_bytes(lua_State *L) { return sizeof(StackValue) * (size_t)(stacksize(L) + EXTRA_STACK); }

static void finish_image(lua_State *L) {
  global_State *g = G(L);
  if (g->strt.size < g->strt.nuse + 128) luaS_resize(L, 2 * g->strt.size); /* so that few calls must */
  freeCI(L);
  g->frealloc = reallocate, g->GCestimate = 0;
  for (StkId slot = L->top.p; slot < L->stack_last.p + EXTRA_STACK; slot++) setnilvalue(s2v(slot));
  will_change(L->stack.p, stack_bytes(L));
  will_change(g->strt.hash, sizeof(TString *) * (size_t)g->strt.size);

  find_hole(granules(heap.end), GRANULE); /* which finds none, but marks the hole */
  size_t used = granules(heap.end);
  while (heap.vacant[(used - 1) / 64] >> (used - 1) % 64 & 1) used--;
  image.end = heap.start + used * GRANULE;
  size_t size = (size_t)(image.end - image.start);
  if (size > MEMORY_BYTES / 3) stop(MEMORY);
  image.distance = MEMORY_BYTES - size;
  heap.start = image.end, heap.end = heap.start + CALL_BYTES;
  if (heap.end > saved(image.start)) heap.end = saved(image.start);
  luaE_setdebt(g, -GARBAGE_BYTES);
  __builtin_memcpy(saved(image.start), image.start, size);
}

static void reset(void) {
  steps_left = LONG_MAX;
  global_State *g = G(image.L);
  /* The table of strings runs through them, so they change when it grows. */
  if (image.torn || g->strt.hash != saved(g)->strt.hash) {
    put_back(image.start, (size_t)(image.end - image.start));
  } else if (image_written || g->GCestimate != 0) { /* which the collector sets */
    put_back(image.changing, (size_t)(image.changing_end - image.changing));
  } else {
    for (GCObject *object = g->allgc; !in_image(object); object = object->next)
      if (object->tt == LUA_VSHRSTR) put_back(&g->strt.hash[lmod(gco2ts(object)->hash, g->strt.size)], sizeof(TString *));
    put_back(fromstate(image.L), sizeof(LG));
    put_back(image.L->stack.p, stack_bytes(image.L));
  }
  image.torn = image_written = 0;
  empty_heap();
#ifdef AUDITED
  if (__builtin_memcmp(image.start, saved(image.start), (size_t)(image.end - image.start))) abort();
#endif
}

/* Between the calls of one group the heap stays, as acc is in it. This undoes all that they did to globals and libraries. */
static void reset_tables(lua_State *L) {
  for (int i = 0; i < TABLES && image_written; i++) {
    Table *table = image.tables[i], *was = saved(table);
    if (table->node != was->node) {
      freehash(L, table);
      G(L)->GCdebt += (l_mem)sizeof(Node) * allocsizenode(was); /* which Lua counted as freed when the table grew */
    }
    if (table->array != was->array) luaM_freearray(L, table->array, luaH_realasize(table));
    put_back(&table->flags, sizeof(Table) - offsetof(Table, flags));
    put_back(table->node, sizeof(Node) * (size_t)sizenode(table));
  }
}
