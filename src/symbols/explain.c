/* Where a binary's names came from, or why it has none and what to do, in the user's words. */
#include <stdio.h>

#include "base/text.h"
#include "symbols/registry.h"

#define ADD_TO_CACHE "Get the build that was profiled and run: ptop buildid-cache --add FILE"
#define GET_SYMBOLS "Install its debug package, set DEBUGINFOD_URLS, or build it without stripping."
#define MAKE_A_MAP                                                                                 \
	"Have the runtime write one: node --perf-basic-prof; jcmd PID Compiler.perfmap for java; " \
	"python -X perf; DOTNET_PerfMapEnabled=1; erl +JPperf true."

static const struct {
	const char *name, *reason, *advice;
} absences[ABSENCE_COUNT] = {
	[ABSENCE_NOT_FOUND] = { "[unknown: file not found]", "the file was not found",
				ADD_TO_CACHE },
	[ABSENCE_NO_ACCESS] = { "[unknown: permission denied]", "the file may not be read",
				"Run ptop as the owner of the process, or as root." },
	[ABSENCE_OTHER_HOST] = { "[unknown: recorded on another host]",
				 "recorded on another host, with no build-id to check a file by",
				 "Open the recording on the host that made it." },
	[ABSENCE_CHANGED] = { "[unknown: file changed]",
			      "the file has changed since it was mapped, and has no build-id",
			      "Link it with -Wl,--build-id, so that a copy can be recognized." },
	[ABSENCE_MISMATCH] = { "[unknown: build-id mismatch]", "build-id mismatch", ADD_TO_CACHE },
	[ABSENCE_NO_DESCRIPTORS] = { "[unknown: too many open files]",
				     "ptop had no file descriptor left to open it with",
				     "Raise the limit with ulimit -n, or watch fewer threads." },
	[ABSENCE_NOT_ELF] = { "[unknown: not an ELF file]", "the file is not ELF", "" },
	[ABSENCE_UNREADABLE] = { "[unknown: unreadable symbols]",
				 "the symbols could not be read, or are too many", "" },
	[ABSENCE_NO_SYMBOLS] = { "[unknown: no symbols]", "there are no symbols", GET_SYMBOLS },
	[ABSENCE_OTHER_KERNEL] = { "[unknown: another kernel]",
				   "this code is not that of the running kernel",
				   "Install the recorded kernel's debug package, or open the "
				   "recording under that kernel." },
	[ABSENCE_HIDDEN] = { "[unknown: kernel addresses hidden]",
			     "kernel addresses are hidden by kptr_restrict",
			     "Run ptop as root, with the sysctl kernel.kptr_restrict below 2." },
	[ABSENCE_NO_PERF_MAP] = { "[unknown: no perf map]", "the process has no perf map",
				  MAKE_A_MAP },
	[ABSENCE_UNTRUSTED_MAP] = { "[unknown: perf map not trusted]",
				    "the perf map is a link or no regular file, belongs to another "
				    "user, "
				    "or is older than the process",
				    "Remove it. " MAKE_A_MAP },
	[ABSENCE_NOT_IN_MAP] = { "[unknown: not in perf map]",
				 "the runtime has not named this code",
				 "For java, run again: jcmd PID Compiler.perfmap" },
};

const char *absence_name(enum absence absence)
{
	return absences[absence].name;
}

enum absence absence_named(const char *name)
{
	for (enum absence absence = ABSENCE_NONE + 1; absence < ABSENCE_COUNT; absence++)
		if (!strcmp(name, absences[absence].name))
			return absence;
	return ABSENCE_NONE;
}

struct error *binaries_advise(const struct binaries *binaries, text_vector *notes)
{
	static const enum absence curable[] = { ABSENCE_NO_PERF_MAP, ABSENCE_UNTRUSTED_MAP,
						ABSENCE_NO_DESCRIPTORS };

	for (size_t i = 0; i < ARRAY_SIZE(curable); i++)
		if (binaries->absences_shown & 1u << curable[i])
			TRY(text_vector_note(notes, "some code has no names: %s. %s",
					     absences[curable[i]].reason,
					     absences[curable[i]].advice));
	return NULL;
}

static void advise(struct binary_story *story, const char *advice)
{
	text_copy(story->advice, sizeof(story->advice), advice);
}

static void explain_absence(struct buffer *out, enum absence absence, struct binary_story *story)
{
	buffer_printf(out, "none: %s", absences[absence].reason);
	advise(story, absences[absence].advice);
}

static void explain_jit(struct buffer *out, const struct binary_state *state,
			struct binary_story *story)
{
	const struct jit *jit = state->jit;

	if (!jit || (jit->absence != ABSENCE_NOT_IN_MAP && !jit->code.entries.count)) {
		explain_absence(out, jit ? jit->absence : ABSENCE_NO_PERF_MAP, story);
		return;
	}
	if (jit->has_map)
		buffer_printf(out, "the perf map /tmp/perf-%d.map", jit->inner_pid);
	if (jit->dump_inode)
		buffer_printf(out, "%sthe jitdump %s", out->size ? " and " : "", jit->dump_path);
	if (!out->size)
		buffer_puts(out, "the process that it was forked from");
	if (jit->has_map)
		advise(story, "A name that ends in (?) may be that of other code at the same "
			      "address. Java updates its map only on: jcmd PID Compiler.perfmap");
}

static void explain_symbols(struct buffer *out, const struct binary_state *state,
			    struct binary_story *story)
{
	static const char *const origins[] = {
		[ORIGIN_DYNSYM] = "the dynamic symbols and .eh_frame of",
		[ORIGIN_MINI_DEBUG_INFO] = "the MiniDebugInfo of",
		[ORIGIN_SYMTAB] = "the symbol table of",
		[ORIGIN_DEBUG_FILE] = "the debug file",
		[ORIGIN_KALLSYMS] = "the kernel's list of symbols,",
	};
	const struct symbols *symbols = state->symbols;

	if (symbols->absence == ABSENCE_MISMATCH) {
		explain_absence(out, symbols->absence, story);
		buffer_printf(out, ": %s now has %s", symbols->path,
			      symbols->seen.size ? build_id_format(&symbols->seen).text : "none");
	} else if (symbols->absence) {
		explain_absence(out, symbols->absence, story);
	} else {
		bool is_cached = !strcmp(symbols->path, state->registry->cache.text);

		story->verified = state->binary.identity.build_id.size;
		buffer_printf(out, "%s %s%s%s", origins[symbols->origin],
			      is_cached ? "a copy in " : "", symbols->path,
			      story->verified ? "" : " (unverified: no build-id)");
		advise(story, symbols->origin == ORIGIN_DYNSYM ? GET_SYMBOLS : "");
	}
	if (state->is_downloading)
		buffer_puts(out, "; asking debuginfod");
}

void binary_explain(const struct binary *binary, struct binary_story *story)
{
	const struct binary_state *state = state_of(binary);
	enum absence saved = absence_named(state->saved_unknown ?: "");
	AUTO_BUFFER struct buffer source = {};

	*story = (struct binary_story){};
	if (state->has_saved_names) {
		buffer_puts(&source, "the names saved in the recording");
		story->verified = binary->identity.build_id.size;
	} else if (saved && (!state->symbols || state->symbols->absence)) {
		explain_absence(&source, saved, story);
		buffer_puts(&source, ", when this was recorded");
	} else if (binary->identity.kind == BINARY_JIT) {
		explain_jit(&source, state, story);
	} else if (binary->identity.kind == BINARY_KSYMBOL) {
		buffer_puts(&source, "the kernel, which announced this code when it generated it");
	} else if (state->symbols) {
		explain_symbols(&source, state, story);
	} else if (binary->identity.kind == BINARY_OTHER) {
		buffer_puts(&source, "none: no file lies behind this mapping");
	} else {
		buffer_puts(&source, "not loaded yet");
	}
	text_copy(story->source, sizeof(story->source), buffer_text(&source));
}
