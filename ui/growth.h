/* The way from a process that grows to the pages that it touches. */
#pragma once

#include "ui/message.h"
#include "ui/scope.h"

/* Shows the event memory, and begins it if need be. */
MUST_CHECK struct error *show_memory(struct scope *scope, struct message *message);
/* Tells of a process that grows steadily while memory is not being sampled, or is empty. */
struct sentence growth_hint(const struct scope *scope);
