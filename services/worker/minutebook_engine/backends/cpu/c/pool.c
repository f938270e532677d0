// There is no barrier: a job is over when its items are, so a thread that has lost its core to a neighbour is not
// waited for unless it holds an item. The others do its share.
#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

#include "vectors.h"

// A helper stays awake between two steps. The leader soon gives up its core, so that a late helper can have it.
static const double HELPER_PATIENCE = 1e-3, LEADER_PATIENCE = 100e-6;
enum { SPINS = 64 };

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t rung;
    atomic_int sleepers;
} Bell;

struct Pool {
    Task *task;
    const void *context;
    int items, threads;
    atomic_int unclaimed, unfinished, next_thread;
    atomic_bool closing;
    Bell work, done;
    int started;
    pthread_t helpers[];
};

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void wait_until(bool ready(Pool *), Pool *pool, Bell *bell, double patience) {
    for (double deadline = seconds() + patience; seconds() < deadline;) {
        for (int spin = 0; spin < SPINS; spin++, relax())
            if (ready(pool)) return;
        sched_yield();  // Losing the core now, with no item in hand, delays nobody.
    }
    pthread_mutex_lock(&bell->lock);
    bell->sleepers++;
    while (!ready(pool)) pthread_cond_wait(&bell->rung, &bell->lock);
    bell->sleepers--;
    pthread_mutex_unlock(&bell->lock);
}

static void ring(Bell *bell) {
    if (!bell->sleepers) return;
    pthread_mutex_lock(&bell->lock);
    pthread_mutex_unlock(&bell->lock);
    pthread_cond_broadcast(&bell->rung);
}

static bool has_work(Pool *pool) { return pool->unclaimed > 0 || pool->closing; }
static bool is_done(Pool *pool) { return pool->unfinished == 0; }

// Claims shrink as the job runs out: long runs suit the prefetcher, and short ones let all finish together.
static void work(Pool *pool, int thread) {
    for (int left; (left = pool->unclaimed) > 0;) {
        int claim = divide_up(left, 2 * pool->threads);
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, left - claim)) continue;
        // The job may be read only now, when our claim keeps the leader from starting the next.
        int begin = pool->items - left;
        pool->task(pool->context, begin, begin + claim, thread);
        if ((pool->unfinished -= claim) == 0) ring(&pool->done);
    }
}

static void *help(void *argument) {
    Pool *pool = argument;
    int thread = ++pool->next_thread;
    while (!pool->closing) {
        work(pool, thread);
        wait_until(has_work, pool, &pool->work, HELPER_PATIENCE);
    }
    return NULL;
}

void pool_run(Pool *pool, Task *task, const void *context, int items) {
    if (items <= 1 || !pool->started) {
        task(context, 0, items, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    pool->unfinished = pool->items = items;
    pool->unclaimed = items;
    ring(&pool->work);
    work(pool, 0);
    wait_until(is_done, pool, &pool->done, LEADER_PATIENCE);
}

Pool *pool_create(int threads) {
    Pool *pool = calloc(1, sizeof(Pool) + threads * sizeof(pthread_t));
    if (!pool) return NULL;
    pool->threads = threads;
    pool->work = pool->done = (Bell){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};
    while (pool->started < threads - 1 && !pthread_create(&pool->helpers[pool->started], NULL, help, pool))
        pool->started++;
    return pool;
}

void pool_destroy(Pool *pool) {
    if (!pool) return;
    pool->closing = true;
    ring(&pool->work);
    for (int helper = 0; helper < pool->started; helper++) pthread_join(pool->helpers[helper], NULL);
    free(pool);
}
