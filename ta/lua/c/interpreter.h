/*
 * Lua's sources, unchanged, and what we put in place of their macros and of some calls between their files.
 * All its functions are static, so those that nothing reaches are not in the TA: files, clocks, bytecode, coroutines.
 */

#define DEPTH 1000 /* of calls */
#define NATIVE_DEPTH 40 /* of those that go through C, and so take the TA's stack */
#define SYNTAX_DEPTH 120

#define LUA_CORE
#define LUA_LIB
#define ltable_c
#define lvm_c
#include "luaconf.h"

#undef LUA_API
#undef LUAI_FUNC
#undef LUAI_DDEC
#undef LUAI_DDEF
#define LUA_API static
#define LUAI_FUNC static
#define LUAI_DDEC(declaration)
#define LUAI_DDEF static

/* libc.h in place of the C library. Without the last two, Lua has code of its own for hexadecimal floats. */
#undef l_sprintf
#undef lua_str2number
#undef lua_getlocaledecpoint
#undef lua_strx2number
#undef lua_number2strx
#define l_sprintf(into, room, form, value)                                                                  \
  _Generic((value), double: format_float, const char *: format_text, void *: format_address,                \
           const void *: format_address, default: format_integer)(into, room, form, value)
#define lua_str2number parse_number
#define lua_getlocaledecpoint() '.'

#undef LUAL_BUFFERSIZE
#define LUAL_BUFFERSIZE 256 /* each is on the stack */
#define MINSTRTABSIZE 512

/* Nothing may depend on chance or on an address. A table as a key is hashed by its place in the call's heap. */
#define luai_makeseed(L) 0
#define l_randomizePivot() 0
#define STRCACHE_N 1
#define STRCACHE_M 1
#include "llimits.h"
#undef point2uint
#define point2uint(p) ((char *)(p) >= heap.start && (char *)(p) < heap.end ? (unsigned)granules((char *)(p)) : 0)

/* A script cannot catch a lack of memory. */
#define luai_jmpbuf struct { void *words[5]; }
#define LUAI_TRY(L, c, body) if (__builtin_setjmp((c)->b.words) == 0) { body }
#define LUAI_THROW(L, c) ((c)->status == LUA_ERRMEM ? stop(MEMORY) : throw_to((c)->b.words))
__attribute__((noreturn, noinline)) static void throw_to(void **place) { __builtin_longjmp(place, 1); }

#include "lstate.h"
#undef BASIC_STACK_SIZE
#define BASIC_STACK_SIZE 56

/*
 * The collector runs whole or not at all, so it needs no barriers. But Lua passes one at each write to a table, and
 * when it makes one a metatable. They note whether that was a table of the image.
 */
static int image_written;
#include "lgc.h"
#undef luaC_barrierback
#undef luaC_objbarrier
#undef luaC_barrier
#define in_image(object) ((char *)(object) < heap.start)
#define luaC_barrierback(L, table, value) ((void)(in_image(table) && (image_written = 1)))
#define luaC_objbarrier(L, object, other) (luaC_barrierback(L, object, 0), luaC_barrierback(L, other, 0))
#define luaC_barrier(L, upvalue, value) ((void)0)

#include "lzio.c"
#include "lctype.c"
#include "lopcodes.c"
#include "lmem.c"
#undef LUAI_MAXCCALLS
#define LUAI_MAXCCALLS SYNTAX_DEPTH
#include "lstate.c"
#include "lgc.c"

static void pace_collector(lua_State *L);
#define luaC_step(L) (luaC_fullgc(L, 0), pace_collector(L))

#include "llex.c"
#undef next
#include "lcode.c"
#include "lparser.c"
#include "ldebug.c"
#include "lfunc.c"
#include "lobject.c"
#include "ltm.c"
#include "lstring.c"
#include "ltable.c"

#define lundump_h
#undef LUAI_MAXCCALLS
#define LUAI_MAXCCALLS NATIVE_DEPTH
#define luaE_checkcstack(L) stop(RECURSION)
#define luaE_extendCI(L, raise) ((L)->nci < DEPTH ? luaE_extendCI(L, raise) : (stop(RECURSION), NULL))
#define luaU_undump(L, input, name) (stop(SYNTAX), NULL)
#include "ldo.c"

/* Each instruction ends with a jump to the next. Lua itself notes its place only before what can raise an error. */
static const Instruction *place;
#pragma push_macro("goto")
#undef goto
#define goto if (place = pc, spend(1), 0) {} else goto
#include "lvm.c"
#pragma pop_macro("goto")

#define luaU_dump(...) 0
#include "lapi.c"

/* The libraries' buffers go straight to the allocator, so no collection would come before they fail. */
static void *reallocate_buffer(void *L, void *old, size_t old_size, size_t size) {
  void *block = reallocate(NULL, old, old_size, size);
  if (block || size == 0) return block;
  luaC_fullgc(L, 1);
  return reallocate(NULL, old, old_size, size);
}

#include "lauxlib.h"
#define lua_getallocf(L, argument) (*(argument) = (L), reallocate_buffer)
#define lua_topointer(L, index) NULL
#include "lauxlib.c"
#include "lbaselib.c"
#include "lmathlib.c"
#include "lstrlib.c"
#include "ltablib.c"
#define funcs utf8_functions
#include "lutf8lib.c"
