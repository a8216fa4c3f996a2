/* The part of planning that concerns graph launches. */
#pragma once

#include "replay/plan/plan.h"

/* Gives each action of PLAN that is a graph launch its template, and fills in the launches inside.
 * Launches share a template if they have one structure and nearly the same durations, which become
 * their means. Needs the plan's contexts and actions. */
void templates_plan(struct plan *plan);
