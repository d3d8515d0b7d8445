package engine

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void limit_arenas(int count) { mallopt(M_ARENA_MAX, count); }
#else
static void limit_arenas(int count) {}
#endif
*/
import "C"

// LimitArenas bounds the C allocator's pools for the whole process. Go calls the
// executor from ever different threads, and glibc would give each a pool of its
// own, whose freed memory no other thread can use.
func LimitArenas(count int) { C.limit_arenas(C.int(count)) }
