/* What the files of the CPython runtime share. */
#pragma once

#include "runtime/interpreter/interpreter.h"
#include "runtime/python/interpreter.h"

struct python {
	struct interpreter interpreter;
	struct script_function *collector; /* It stands for the collector of cycles, and is held. */
};

struct python_image {
	struct runtime_image image;
	struct python_interpreter facts;
};

static inline const struct python_interpreter *
interpreter_of(const struct runtime_instance *instance)
{
	return &CONTAINER_OF(instance->image, struct python_image, image)->facts;
}

static inline struct python *python_of(struct runtime *runtime)
{
	return CONTAINER_OF(runtime, struct python, interpreter.runtime);
}

void python_amend(struct runtime_instance *instance, struct runtime_chain *chain);
