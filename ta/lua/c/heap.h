/*
 * Lua's allocator. It cuts blocks from one hole, which at first is the whole heap, so most calls only move a pointer.
 * A freed block is marked in a bitmap, where neighbours join by themselves and the next hole is found.
 */

#define GRANULE 16
#define MEMORY_BYTES (768 << 10) /* as in src/lib.rs */

static struct {
  char *start, *end;
  /* The hole. */
  char *next, *limit;
  /* A bit for each free granule outside the hole. Only the first `words` can have any, and the last has none. */
  uint64_t vacant[MEMORY_BYTES / GRANULE / 64 + 1];
  size_t words;
} heap;

static size_t granules(const char *at) { return (size_t)(at - heap.start) / GRANULE; }
static size_t rounded(size_t size) { return (size + GRANULE - 1) & -(size_t)GRANULE; }

static void empty_heap(void) {
  if (heap.words > 0) memset(heap.vacant, 0, sizeof(uint64_t) * heap.words);
  heap.next = heap.start, heap.limit = heap.end, heap.words = 0;
#ifdef AUDITED
  static const uint64_t none[sizeof(heap.vacant) / sizeof(uint64_t)];
  if (__builtin_memcmp(heap.vacant, none, sizeof(none))) abort();
#endif
}

static void flip(size_t from, size_t to) {
  if (heap.words <= to / 64) heap.words = to / 64 + 1; /* first, as a limit can stop any loop */
  for (; from < to; from = (from | 63) + 1)
    heap.vacant[from / 64] ^= ~0ULL << from % 64 & (to / 64 > from / 64 ? ~0ULL : ~(~0ULL << to % 64));
}

/* Returns the first granule from this one on that is vacant, or is not, or else the heap's end. */
static size_t seek(size_t from, int vacant) {
  for (; from < granules(heap.end); from = (from | 63) + 1) {
    uint64_t found = (vacant ? heap.vacant[from / 64] : ~heap.vacant[from / 64]) >> from % 64;
    if (found) return from + (size_t)__builtin_ctzll(found);
  }
  return granules(heap.end);
}

/* Leaves the hole for the first one from this granule on that has so many bytes. */
static int find_hole(size_t from, size_t size) {
  flip(granules(heap.next), granules(heap.limit));
  heap.next = heap.limit;
  while ((from = seek(from, 1)) < granules(heap.end)) {
    size_t to = seek(from, 0);
    if ((to - from) * GRANULE >= size) {
      flip(from, to);
      heap.next = heap.start + from * GRANULE, heap.limit = heap.start + to * GRANULE;
      return 1;
    }
    from = to;
  }
  return 0;
}

/* A block before the heap is part of the image, and stays as it is. */
static void give_back(char *block, size_t size) {
  if (block < heap.start) return;
  if (block + size == heap.next) heap.next = block;
  else flip(granules(block), granules(block + size));
}

static void *reallocate(void *unused, void *old, size_t old_size, size_t size) {
  char *block = old;
  if (size > MEMORY_BYTES) return NULL;
  size = rounded(size), old_size = block ? rounded(old_size) : 0;
  if (block && size <= old_size && (block >= heap.start || size == 0)) {
    give_back(block + size, old_size - size);
    return size ? block : NULL;
  }
  if (size == 0) return NULL;
  if (block >= heap.start && block + old_size == heap.next && size <= (size_t)(heap.limit - block)) {
    heap.next = block + size;
    return block;
  }
  if (size > (size_t)(heap.limit - heap.next) && !find_hole(granules(heap.limit), size) && !find_hole(0, size))
    return NULL;
  char *fresh = heap.next;
  heap.next += size;
  if (block) {
    memcpy(fresh, block, size < old_size ? size : old_size);
    give_back(block, old_size);
  }
  return fresh;
}
