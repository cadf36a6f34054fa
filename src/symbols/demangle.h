/* C++, Rust, D, OCaml and Java names as their programmers wrote them. */
#pragma once

/* With parameters, without the return type. The caller frees it. NULL if @name is not mangled. */
char *demangle(const char *name);
/* The same for the first three, without parameters. */
char *demangle_briefly(const char *name);
