/* Threads for work that is cut into numbered tasks, with jobs as short as a microsecond. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum { TW_MAX_THREADS = 256, TW_POOL_STREAMS = 4 };

typedef struct tw_pool tw_pool;

/* `thread` is under the pool's size, and no two tasks run with the same one at once. */
typedef void tw_task(void *context, size_t index, size_t thread);

/* `threads` counts the caller's. */
twite_status tw_pool_create(uint32_t threads, tw_pool **pool, twite_error *error);
void tw_pool_free(tw_pool *pool);

uint32_t tw_pool_size(const tw_pool *pool);

/* Runs tasks 0 to count - 1, taking part as thread 0; one call at a time. Each thread works upwards
 * through a range of its own, so that it reads memory in order, and then takes from the ends of the
 * others'. The call waits for tasks, never for threads: one that is not scheduled delays nothing.
 */
void tw_pool_run(tw_pool *pool, tw_task *task, void *context, size_t count);

/* Where a thread begins in a job of `count` tasks. */
size_t tw_pool_first_task(const tw_pool *pool, size_t count, size_t thread);

/* The thread is soon to read on from up to TW_POOL_STREAMS places, and fetches their starts
 * whenever it waits. The memory must outlive the pool. */
void tw_pool_expect(tw_pool *pool, size_t thread, const tw_bytes *streams, size_t count);
