// Shares the steps of one run between threads. Every function takes NULL for a thread alone.
#pragma once

#include "galvan.h"

// `thread` is below the team's size, and no two tasks that run at once have the same.
typedef void (*Task)(const void *context, int index, int thread);

int team_size(const Team *team);

// Wake the helpers and return the team, or return NULL if another run has it.
Team *team_acquire(Team *team);
void team_release(Team *team);

// Call `task` once with each index below `count`, and return when all those calls have.
void team_for_each(Team *team, int count, Task task, const void *context);
