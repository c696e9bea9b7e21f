#include "base/pool.h"

#include "base/clock.h"
#include "base/pages.h"
#include "base/size.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    CACHE_LINE = 64,
    LINE = 2 * CACHE_LINE,     /* neighbours are fetched in pairs */
    SPINS = 256,               /* a few microseconds, the gap between two jobs of a step */
    FETCHED_BYTES = 256 << 10, /* fits any L2 */
};

/* Longer than sampling takes between two steps, so that a reply never waits for a wake-up. */
static const double awake_seconds = 1e-3;

/* Longer than most tasks take. Past it, the thread that has the task has probably lost its core. */
static const double patience_seconds = 2e-4;

typedef struct worker {
    _Alignas(LINE) _Atomic uint64_t range; /* the next task in the low half, the end in the high */
    tw_task *task;                         /* these two hold while a task of the range is open */
    void *_Atomic context;
    const uint8_t *_Atomic expected[TW_POOL_STREAMS]; /* each NULL or has FETCHED_BYTES */
    _Alignas(LINE) const uint8_t *fetching;           /* these two are the thread's own */
    size_t fetched;
    tw_pool *pool;
    pthread_t thread;
} worker;

_Static_assert(offsetof(worker, expected) + sizeof(void *[TW_POOL_STREAMS]) <= CACHE_LINE,
               "a job must cross between cores in one line");

struct tw_pool {
    _Alignas(LINE) atomic_size_t finished; /* tasks, over all jobs */
    atomic_bool caller_sleeps;
    _Alignas(LINE) size_t issued;
    uint8_t stream_counts[TW_MAX_THREADS]; /* last expected */
    _Alignas(LINE) atomic_uint sleepers;
    atomic_bool stopping;
    uint32_t size, started;
    pthread_mutex_t mutex;
    pthread_cond_t wake, done;
    worker workers[];
};

static bool is_open(uint64_t range) {
    return (uint32_t)range < range >> 32;
}

/* Keeps memory busy through a wait, with loads: processors drop prefetches that come this fast.
 * False once there is nothing more worth fetching. */
static bool fetch_expected(worker *self) {
    enum { STEP = 8 * CACHE_LINE };
    const uint8_t *first = atomic_load_explicit(&self->expected[0], memory_order_relaxed);
    if (first != self->fetching) self->fetching = first, self->fetched = 0;
    if (!first || self->fetched == FETCHED_BYTES) return false;
    const size_t start = self->fetched, end = self->fetched += STEP;
    if (!atomic_load_explicit(&self->expected[1], memory_order_relaxed)) {
        for (size_t at = start; at < end; at += CACHE_LINE)
            (void)((const volatile uint8_t *)first)[at];
        return true;
    }
    for (size_t at = start / TW_POOL_STREAMS; at < end / TW_POOL_STREAMS; at += CACHE_LINE)
        for (size_t i = 0; i < TW_POOL_STREAMS; i++) {
            const volatile uint8_t *stream =
                atomic_load_explicit(&self->expected[i], memory_order_relaxed);
            if (stream) (void)stream[at];
        }
    return true;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static size_t drain(worker *from, bool own, size_t thread) {
    size_t done = 0;
    uint64_t range = atomic_load_explicit(&from->range, memory_order_relaxed);
    /* Between two dies a line takes 200 ns, so this one is sent for before the claim is made. */
    if (is_open(range)) {
        const char *context = atomic_load_explicit(&from->context, memory_order_relaxed);
        __builtin_prefetch(context);
        __builtin_prefetch((const void *)((uintptr_t)context + CACHE_LINE)); // NOLINT(*-int-to-ptr)
    }
    while (is_open(range)) {
        const uint64_t rest = own ? range + 1 : range - (1ULL << 32);
        if (!atomic_compare_exchange_weak(&from->range, &range, rest)) continue;
        from->task(atomic_load_explicit(&from->context, memory_order_relaxed),
                   own ? (uint32_t)range : rest >> 32, thread);
        done++;
        range = rest;
    }
    return done;
}

static size_t work(tw_pool *pool, size_t thread) {
    size_t done = 0;
    for (size_t i = 0; i < pool->size; i++)
        done += drain(&pool->workers[(thread + i) % pool->size], i == 0, thread);
    return done;
}

static bool is_needed(worker *self) {
    return is_open(atomic_load(&self->range)) || atomic_load(&self->pool->stopping);
}

static void await_work(worker *self) {
    double deadline = 0;
    while (!is_needed(self) && fetch_expected(self)) continue;
    for (size_t spins = 0; !is_needed(self); spins++) {
        relax();
        if (spins >= SPINS) sched_yield(); /* it holds no task, and others may need the core */
        if (spins == SPINS) deadline = tw_clock_seconds() + awake_seconds;
        if (spins <= SPINS || tw_clock_seconds() < deadline) continue;
        tw_pool *pool = self->pool;
        pthread_mutex_lock(&pool->mutex);
        atomic_fetch_add(&pool->sleepers, 1);
        /* One wake-up is enough even if the range was taken meanwhile: more jobs will follow. */
        if (!is_needed(self))
            pthread_cond_wait(&pool->wake, &pool->mutex); // NOLINT(*-wake-up-*,cert-con*)
        atomic_fetch_sub(&pool->sleepers, 1);
        pthread_mutex_unlock(&pool->mutex);
        spins = 0;
    }
}

static void wake_all(tw_pool *pool, pthread_cond_t *condition) {
    pthread_mutex_lock(&pool->mutex);
    pthread_cond_broadcast(condition);
    pthread_mutex_unlock(&pool->mutex);
}

static void *serve(void *argument) {
    worker *self = argument;
    tw_pool *pool = self->pool;
    for (await_work(self); !atomic_load(&pool->stopping); await_work(self)) {
        atomic_fetch_add(&pool->finished, work(pool, (size_t)(self - pool->workers)));
        if (atomic_load(&pool->caller_sleeps)) wake_all(pool, &pool->done);
    }
    return NULL;
}

static bool is_done(tw_pool *pool) {
    return atomic_load(&pool->finished) == pool->issued;
}

/* The caller never yields: a busy program on its core would take a whole time slice at every job.
 * It sleeps instead, which leaves the core to the thread that it waits for. */
static void await_tasks(tw_pool *pool) {
    while (!is_done(pool) && fetch_expected(pool->workers)) continue;
    double deadline = 0;
    for (size_t spins = 0; !is_done(pool); spins++) {
        relax();
        if (spins == SPINS) deadline = tw_clock_seconds() + patience_seconds;
        if (spins <= SPINS || tw_clock_seconds() < deadline) continue;
        pthread_mutex_lock(&pool->mutex);
        atomic_store(&pool->caller_sleeps, true);
        while (!is_done(pool)) pthread_cond_wait(&pool->done, &pool->mutex);
        atomic_store(&pool->caller_sleeps, false);
        pthread_mutex_unlock(&pool->mutex);
    }
}

size_t tw_pool_first_task(const tw_pool *pool, size_t count, size_t thread) {
    return count * thread / pool->size;
}

/* Stores no more than it must: the thread polls that line, and may take it back after each. */
void tw_pool_expect(tw_pool *pool, size_t thread, const tw_bytes *streams, size_t count) {
    for (size_t i = 0; i < tw_max(count, pool->stream_counts[thread]); i++)
        atomic_store_explicit(&pool->workers[thread].expected[i],
                              i < count && streams[i].size >= FETCHED_BYTES ? streams[i].data
                                                                            : NULL,
                              memory_order_relaxed);
    pool->stream_counts[thread] = (uint8_t)count;
}

void tw_pool_run(tw_pool *pool, tw_task *task, void *context, size_t count) {
    if (count == 1 || pool->size == 1) {
        for (size_t i = 0; i < count; i++) task(context, i, 0);
        return;
    }
    for (size_t i = pool->size; i-- > 0;) {
        worker *owner = &pool->workers[i];
        owner->task = task;
        atomic_store_explicit(&owner->context, context, memory_order_relaxed);
        const uint64_t first = tw_pool_first_task(pool, count, i),
                       end = tw_pool_first_task(pool, count, i + 1);
        atomic_store(&owner->range, first | end << 32);
    }
    if (atomic_load(&pool->sleepers)) wake_all(pool, &pool->wake);
    pool->issued += count - work(pool, 0);
    await_tasks(pool);
}

/* Signals are the application's, so its handlers must not run on our threads. */
static int start_workers(tw_pool *pool) {
    sigset_t all, before;
    sigfillset(&all);
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV}; /* for its crash reporter */
    for (size_t i = 0; i < TW_COUNT(faults); i++) sigdelset(&all, faults[i]);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = 0;
    while (pool->started < pool->size && !failure) {
        worker *next = &pool->workers[pool->started];
        next->pool = pool;
        failure = pthread_create(&next->thread, NULL, serve, next);
        if (!failure) pool->started++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

twite_status tw_pool_create(uint32_t threads, tw_pool **pool, twite_error *error) {
    if (threads < 1 || threads > TW_MAX_THREADS)
        return tw_fail(error, TWITE_ERROR_ARGUMENT, "%u threads were asked for; the limit is %d",
                       threads, TW_MAX_THREADS);
    const size_t bytes = sizeof(tw_pool) + threads * sizeof(worker);
    tw_pool *made = tw_allocate_aligned(LINE, bytes);
    if (!made) return tw_fail_memory(error);
    memset(made, 0, bytes);
    made->size = threads;
    made->started = 1;
    pthread_mutex_init(&made->mutex, NULL);
    pthread_cond_init(&made->wake, NULL);
    pthread_cond_init(&made->done, NULL);
    const int failure = start_workers(made);
    if (failure) {
        tw_pool_free(made);
        return tw_fail(error, TWITE_ERROR_MEMORY, "cannot start %u threads: %s. Ask for fewer",
                       threads, strerror(failure));
    }
    *pool = made;
    return TWITE_OK;
}

void tw_pool_free(tw_pool *pool) {
    if (!pool) return;
    atomic_store(&pool->stopping, true);
    wake_all(pool, &pool->wake);
    for (uint32_t i = 1; i < pool->started; i++) pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_cond_destroy(&pool->done);
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
}

uint32_t tw_pool_size(const tw_pool *pool) {
    return pool->size;
}
