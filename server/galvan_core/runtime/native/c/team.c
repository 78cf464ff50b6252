// Threads claim tasks, rather than being given them. The calling thread therefore never waits for
// a helper to wake or to get a core: it waits only for tasks that a helper has already begun.
#include "team.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { SPINS_BEFORE_YIELDING = 200 };

struct Team {
    // These describe the current step. They change only while no task is claimed.
    Task task;
    const void *context;
    int count;
    atomic_int unclaimed;
    atomic_int unfinished;

    atomic_bool is_acquired;
    atomic_int started_helpers;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_stopping;
    int helper_count;
    pthread_t helpers[];
};

// Steps follow each other within microseconds, so a thread spins. It soon offers its core to
// others, in case the thread that it waits for needs that core.
static void spin(int *spins) {
    if (++*spins > SPINS_BEFORE_YIELDING) {
        *spins = 0;
        sched_yield();
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

static bool run_one_task(Team *team, int thread) {
    int unclaimed = atomic_load(&team->unclaimed);
    while (unclaimed > 0) {
        if (atomic_compare_exchange_weak(&team->unclaimed, &unclaimed, unclaimed - 1)) {
            team->task(team->context, team->count - unclaimed, thread);
            atomic_fetch_sub(&team->unfinished, 1);
            return true;
        }
    }
    return false;
}

// Sleep until the team is acquired. Return false if it is stopped instead.
static bool wait_for_run(Team *team) {
    pthread_mutex_lock(&team->lock);
    while (!atomic_load(&team->is_acquired) && !team->is_stopping) {
        pthread_cond_wait(&team->changed, &team->lock);
    }
    bool is_stopping = team->is_stopping;
    pthread_mutex_unlock(&team->lock);
    return !is_stopping;
}

static void *help(void *argument) {
    Team *team = argument;
    int thread = 1 + atomic_fetch_add(&team->started_helpers, 1);
    while (wait_for_run(team)) {
        int spins = 0;
        while (atomic_load(&team->is_acquired)) {
            if (!run_one_task(team, thread)) {
                spin(&spins);
            }
        }
    }
    return NULL;
}

Team *galvan_team_start(int threads) {
    Team *team = calloc(1, sizeof(Team) + threads * sizeof(pthread_t));
    if (!team) {
        return NULL;
    }
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->changed, NULL);
    // If the system refuses a thread, the team is only smaller.
    while (team->helper_count < threads - 1 &&
           pthread_create(&team->helpers[team->helper_count], NULL, help, team) == 0) {
        team->helper_count++;
    }
    return team;
}

void galvan_team_stop(Team *team) {
    if (!team) {
        return;
    }
    pthread_mutex_lock(&team->lock);
    team->is_stopping = true;
    pthread_cond_broadcast(&team->changed);
    pthread_mutex_unlock(&team->lock);
    for (int index = 0; index < team->helper_count; index++) {
        pthread_join(team->helpers[index], NULL);
    }
    pthread_cond_destroy(&team->changed);
    pthread_mutex_destroy(&team->lock);
    free(team);
}

int team_size(const Team *team) {
    return team ? 1 + team->helper_count : 1;
}

Team *team_acquire(Team *team) {
    if (!team || atomic_exchange(&team->is_acquired, true)) {
        return NULL;
    }
    // Under the lock, a helper either has yet to look at the flag or is already waiting.
    pthread_mutex_lock(&team->lock);
    pthread_mutex_unlock(&team->lock);
    pthread_cond_broadcast(&team->changed);
    return team;
}

void team_release(Team *team) {
    if (team) {
        atomic_store(&team->is_acquired, false);
    }
}

void team_for_each(Team *team, int count, Task task, const void *context) {
    if (!team) {
        for (int index = 0; index < count; index++) {
            task(context, index, 0);
        }
        return;
    }
    team->task = task;
    team->context = context;
    team->count = count;
    atomic_store(&team->unfinished, count);
    atomic_store(&team->unclaimed, count);
    while (run_one_task(team, 0)) {
    }
    int spins = 0;
    while (atomic_load(&team->unfinished) > 0) {
        spin(&spins);
    }
}
