/* C++ and Rust names as their programmers wrote them. */
#pragma once

/* With parameters, without the return type. The caller frees it. NULL if @name is not mangled. */
char *demangle(const char *name);
/* The same, without parameters. */
char *demangle_briefly(const char *name);
