/*
 * All that Lua needs of a C library. A TA has none, and the simulated TA uses this one too, so that both give the
 * same results for the same steps. It has one locale. src/host.rs does the arithmetic.
 */

static struct host {
  double (*math)(int function, double x, double y);
  size_t (*parse)(const char *text, size_t size, double *number);
  size_t (*format)(const char *form, size_t form_size, uint64_t word, const char *text, char *into, size_t room);
} host;

/* Bytes that are moved or compared in bulk cost less than a step each. */
#define BULK 16

static inline void *metered_memcpy(void *to, const void *from, size_t size) {
  spend(size / BULK);
  return memcpy(to, from, size);
}

static inline int metered_memcmp(const void *a, const void *b, size_t size) {
  spend(size / BULK);
  return memcmp(a, b, size);
}

static void *metered_memchr(const void *bytes, int wanted, size_t size) {
  for (const char *at = bytes; size > 0; at++, size--)
    if (*at == (char)wanted) return (void *)at;
  return NULL;
}

static size_t metered_strlen(const char *text) {
  size_t size = 0;
  while (text[size]) size++;
  return size;
}

static char *metered_strchr(const char *text, int wanted) {
  while (*text != (char)wanted)
    if (!*text++) return NULL;
  return (char *)text;
}

static int metered_strncmp(const char *a, const char *b, size_t most) {
  for (; most > 0; a++, b++, most--)
    if (*a != *b || !*a) return (unsigned char)*a - (unsigned char)*b;
  return 0;
}

static size_t metered_strspn(const char *text, const char *set) {
  size_t size = 0;
  while (text[size] && metered_strchr(set, text[size])) size++;
  return size;
}

static inline char *metered_strpbrk(const char *text, const char *set) {
  for (; *text; text++)
    if (is_one_of(*text, set)) return (char *)text;
  return NULL;
}

#undef memcpy
#undef strcpy
#define memcpy metered_memcpy
#define memcmp metered_memcmp
#define memchr metered_memchr
#define strlen metered_strlen
#define strchr metered_strchr
#define strncmp metered_strncmp
#define strspn metered_strspn
#define strpbrk metered_strpbrk
#define strcmp(a, b) strncmp(a, b, SIZE_MAX)
#define strcoll strcmp
#define strcpy(to, from) memcpy(to, from, strlen(from) + 1)
#define abort __builtin_trap

static inline int between(int c, int least, int most) { return (unsigned)(c - least) <= (unsigned)(most - least); }
static inline int ascii_isdigit(int c) { return between(c, '0', '9'); }
static inline int ascii_islower(int c) { return between(c, 'a', 'z'); }
static inline int ascii_isupper(int c) { return between(c, 'A', 'Z'); }
static inline int ascii_isalpha(int c) { return ascii_islower(c | 32); }
static inline int ascii_isalnum(int c) { return ascii_isalpha(c) || ascii_isdigit(c); }
static inline int ascii_isxdigit(int c) { return ascii_isdigit(c) || between(c | 32, 'a', 'f'); }
static inline int ascii_isspace(int c) { return c == ' ' || between(c, '\t', '\r'); }
static inline int ascii_iscntrl(int c) { return between(c, 0, 31) || c == 127; }
static inline int ascii_isgraph(int c) { return between(c, '!', '~'); }
static inline int ascii_ispunct(int c) { return ascii_isgraph(c) && !ascii_isalnum(c); }
static inline int ascii_tolower(int c) { return ascii_isupper(c) ? c + 32 : c; }
static inline int ascii_toupper(int c) { return ascii_islower(c) ? c - 32 : c; }

#define isdigit ascii_isdigit
#define islower ascii_islower
#define isupper ascii_isupper
#define isalpha ascii_isalpha
#define isalnum ascii_isalnum
#define isxdigit ascii_isxdigit
#define isspace ascii_isspace
#define iscntrl ascii_iscntrl
#define isgraph ascii_isgraph
#define ispunct ascii_ispunct
#define tolower ascii_tolower
#define toupper ascii_toupper

/* In the order of `math` in src/host.rs. */
enum { FLOOR, CEIL, SQRT, LDEXP, FRACTION, EXPONENT, SIN, COS, TAN, ASIN, ACOS, ATAN2, EXP, LOG, LOG2, LOG10, POW, FMOD };

static double calculate(int function, double x, double y) {
  spend(function < SIN ? 1 : function < FMOD ? 16 : 64);
  return host.math(function, x, y);
}

#define floor(x) calculate(FLOOR, x, 0)
#define ceil(x) calculate(CEIL, x, 0)
#define sqrt(x) calculate(SQRT, x, 0)
#define ldexp(x, y) calculate(LDEXP, x, y)
#define frexp(x, exponent) (*(exponent) = (int)calculate(EXPONENT, x, 0), calculate(FRACTION, x, 0))
#define sin(x) calculate(SIN, x, 0)
#define cos(x) calculate(COS, x, 0)
#define tan(x) calculate(TAN, x, 0)
#define asin(x) calculate(ASIN, x, 0)
#define acos(x) calculate(ACOS, x, 0)
#define atan2(x, y) calculate(ATAN2, x, y)
#define exp(x) calculate(EXP, x, 0)
#define log(x) calculate(LOG, x, 0)
#define log2(x) calculate(LOG2, x, 0)
#define log10(x) calculate(LOG10, x, 0)
#define pow(x, y) calculate(POW, x, y)
#define fmod(x, y) calculate(FMOD, x, y)
#define fabs __builtin_fabs

static double parse_number(const char *text, char **end) {
  double number = 0;
  size_t size = strlen(text);
  spend(8 * size);
  *end = (char *)text + host.parse(text, size, &number);
  return number;
}

static int format_word(char *into, size_t room, const char *form, uint64_t word, const char *text) {
  size_t size = host.format(form, strlen(form), word, text, into, room - 1);
  into[size] = 0;
  spend(8 * size);
  return (int)size;
}

static int format_integer(char *into, size_t room, const char *form, long long integer) {
  return format_word(into, room, form, (uint64_t)integer, NULL);
}

static int format_float(char *into, size_t room, const char *form, double number) {
  union { double number; uint64_t word; } bits = {number};
  spend(64);
  return format_word(into, room, form, bits.word, NULL);
}

static int format_text(char *into, size_t room, const char *form, const char *text) {
  return format_word(into, room, form, strlen(text), text);
}

static int format_address(char *into, size_t room, const char *form, const void *address) {
  return format_text(into, room, "%s", "(null)");
}
