/* The kinds of binary. */
#include "base/text.h"
#include "host/kernel.h"
#include "symbols/kernel/kernel_symbols.h"
#include "symbols/registry.h"

static struct path name_of_file(UNUSED const struct binaries *binaries,
				const struct binary_identity *identity)
{
	return path_undeleted(base_name(identity->path));
}

static struct path name_of_kernel(const struct binaries *binaries,
				  UNUSED const struct binary_identity *identity)
{
	return path_format(*binaries->kernel_image.text ? "[kernel.vmlinux]" : KERNEL_PATH);
}

static struct path name_of_module(UNUSED const struct binaries *binaries,
				  const struct binary_identity *identity)
{
	return kernel_module_name(identity->path);
}

static struct path name_of_ksymbol(UNUSED const struct binaries *binaries,
				   const struct binary_identity *identity)
{
	return path_format("%.*s", PATH_MAX - 1, identity->path);
}

static struct path name_of_jit(UNUSED const struct binaries *binaries,
			       const struct binary_identity *identity)
{
	return path_format("[JIT] tid %d", identity->pid);
}

static void explain_ksymbol(UNUSED const struct binary_state *state, struct buffer *source,
			    UNUSED struct binary_explanation *explanation)
{
	buffer_puts(source, "the kernel, which announced this code when it generated it");
}

static void explain_other(UNUSED const struct binary_state *state, struct buffer *source,
			  UNUSED struct binary_explanation *explanation)
{
	buffer_puts(source, "none: no file lies behind this mapping");
}

static void explain_script(UNUSED const struct binary_state *state, struct buffer *source,
			   UNUSED struct binary_explanation *explanation)
{
	buffer_puts(source,
		    "the interpreter's own memory, while the function ran; y shows the C frames");
}

static const struct {
	struct binary_traits traits;
	struct binary_ops ops;
} types[] = {
	[BINARY_FILE] = { { .has_lines = true, .has_unwind_rules = true },
			  { name_of_file, elf_read_symbols, table_look_up, NULL, table_explain } },
	[BINARY_VDSO] = { { .has_lines = true, .has_unwind_rules = true },
			  { name_of_file, elf_read_symbols, table_look_up, NULL, table_explain } },
	[BINARY_KERNEL] = { { .is_of_kernel = true, .has_lines = true },
			    { name_of_kernel, kernel_read_symbols, table_look_up, NULL,
			      table_explain } },
	[BINARY_MODULE] = { { .is_of_kernel = true },
			    { name_of_module, kernel_read_symbols, table_look_up, NULL,
			      table_explain } },
	[BINARY_KSYMBOL] = { {},
			     { name_of_ksymbol, NULL, ksymbol_look_up, NULL, explain_ksymbol } },
	[BINARY_JIT] = { { .names_vary = true },
			 { name_of_jit, NULL, jit_look_up, jit_version_at, jit_explain } },
	[BINARY_SCRIPT] = { { .is_script = true },
			    { name_of_file, NULL, table_look_up, NULL, explain_script } },
	[BINARY_OTHER] = { {}, { name_of_file, NULL, table_look_up, NULL, explain_other } },
};

struct binary_traits binary_traits_of(enum binary_kind kind)
{
	return types[kind].traits;
}

const struct binary_ops *binary_ops_of(enum binary_kind kind)
{
	return &types[kind].ops;
}
