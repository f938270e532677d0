// Threads that share out a range of items.
#pragma once

typedef struct Pool Pool;

// Does the items from `begin` up to `end`. `thread` is below the pool's size, for finding scratch space.
typedef void Task(const void *context, int begin, int end, int thread);

// The caller counts as one of the threads.
Pool *pool_create(int threads);
void pool_destroy(Pool *pool);

// Returns when every item is done.
void pool_run(Pool *pool, Task *task, const void *context, int items);
