/*
 * Counts the steps of a call, and ends it at a limit.
 *
 * Lua's own hook counts only instructions, so it never sees a slow pattern or a long sort, and a script can catch
 * what it raises. Here every turn of every C loop and every jump is a step, in the interpreter, its libraries, its
 * collector and ours. The count follows the source, so it is the same on each processor.
 *
 * `stop` leaves from wherever the interpreter is, past any pcall and without running any more of it. That is sound
 * because nothing of the state is used again: the next call starts from the snapshot. Only `heap.words` is read
 * after a stop, so it must be right at every step.
 */

/* As `Kind` in src/lib.rs. */
enum outcome { FINE, ERROR, STEPS, MEMORY, RECURSION, RESULT, SYNTAX };

static long steps_left;
static enum outcome stopped;
static void *escape[5];

__attribute__((noreturn, noinline, cold)) static void stop(enum outcome why) {
  stopped = why;
  __builtin_longjmp(escape, 1);
}

#define spend(steps) (__builtin_expect((steps_left -= (long)(steps)) < 0, 0) ? stop(STEPS) : (void)0)

/* Its sets are short constants, so it needs no steps of its own. */
static inline int is_one_of(char c, const char *set) {
  while (*set && *set != c) set++;
  return *set;
}

/* No system header may follow these. */
#define while(...) while (spend(1), (__VA_ARGS__))
#define for(...) for (__VA_ARGS__) if (spend(1), 0) {} else
#define goto if (spend(1), 0) {} else goto
