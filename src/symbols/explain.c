/* Where a binary's names came from, or why it has none and what to do, in the user's words. */
#include <stdio.h>

#include "base/text.h"
#include "symbols/registry.h"

#define ADD_TO_CACHE "Get the build that was profiled and run: ptop buildid-cache --add FILE"
#define GET_SYMBOLS "Install its debug package, set DEBUGINFOD_URLS, or build it without stripping."
#define MAKE_A_MAP                                                                                 \
	"By default ptop reads Java and Node itself. Else have the runtime write one: "            \
	"node --perf-basic-prof; for java, J, --attach-jvm or jcmd PID Compiler.perfmap; "         \
	"python -X perf; DOTNET_PerfMapEnabled=1; erl +JPperf true."

static const struct {
	const char *name, *reason, *advice;
} statuses[SYMBOL_STATUSES] = {
	[SYMBOLS_NOT_FOUND] = { "[unknown: file not found]", "the file was not found",
				ADD_TO_CACHE },
	[SYMBOLS_NO_ACCESS] = { "[unknown: permission denied]", "the file may not be read",
				"Run ptop as the owner of the process, or as root." },
	[SYMBOLS_OTHER_HOST] = { "[unknown: recorded on another host]",
				 "recorded on another host, with no build-id to check a file by",
				 "Open the recording on the host that made it." },
	[SYMBOLS_CHANGED] = { "[unknown: file changed]",
			      "the file has changed since it was mapped, and has no build-id",
			      "Link it with -Wl,--build-id, so that a copy can be recognized." },
	[SYMBOLS_MISMATCH] = { "[unknown: build-id mismatch]", "build-id mismatch", ADD_TO_CACHE },
	[SYMBOLS_NO_DESCRIPTORS] = { "[unknown: too many open files]",
				     "ptop had no file descriptor left to open it with",
				     "Raise the limit with ulimit -n, or watch fewer threads." },
	[SYMBOLS_NOT_ELF] = { "[unknown: not an ELF file]", "the file is not ELF", "" },
	[SYMBOLS_UNREADABLE] = { "[unknown: unreadable symbols]",
				 "the symbols could not be read, or are too many", "" },
	[SYMBOLS_NO_SYMBOLS] = { "[unknown: no symbols]", "there are no symbols", GET_SYMBOLS },
	[SYMBOLS_OTHER_KERNEL] = { "[unknown: another kernel]",
				   "this code is not that of the running kernel",
				   "Install the recorded kernel's debug package, or open the "
				   "recording under that kernel." },
	[SYMBOLS_HIDDEN] = { "[unknown: kernel addresses hidden]",
			     "kernel addresses are hidden by kptr_restrict",
			     "Run ptop as root, with the sysctl kernel.kptr_restrict below 2." },
	[SYMBOLS_NO_PERF_MAP] = { "[unknown: no perf map]", "the process has no perf map",
				  MAKE_A_MAP },
	[SYMBOLS_UNTRUSTED_MAP] = { "[unknown: perf map not trusted]",
				    "the perf map is a link or no regular file, belongs to another "
				    "user, "
				    "or is older than the process",
				    "Remove it. " MAKE_A_MAP },
	[SYMBOLS_NOT_IN_MAP] = { "[unknown: not in perf map]",
				 "the runtime has not named this code",
				 "For a java that ptop does not read, press J or use "
				 "--attach-jvm." },
	[SYMBOLS_NO_ANSWER] = { "[unknown: file does not answer]",
				"the file system that holds the file does not answer",
				"Check that mount. While ptop runs, the names come when it "
				"answers." },
};

const char *symbol_status_name(enum symbol_status status)
{
	return statuses[status].name;
}

enum symbol_status symbol_status_named(const char *name)
{
	for (enum symbol_status status = SYMBOLS_OK + 1; status < SYMBOL_STATUSES; status++)
		if (!strcmp(name, statuses[status].name))
			return status;
	return SYMBOLS_OK;
}

void binary_spare_advice(struct binary *binary)
{
	state_of(binary)->needs_no_names = true;
}

struct error *binaries_advise(const struct binaries *binaries, text_vector *notes)
{
	static const enum symbol_status curable[] = { SYMBOLS_NO_PERF_MAP, SYMBOLS_UNTRUSTED_MAP,
						      SYMBOLS_NO_DESCRIPTORS, SYMBOLS_NO_ANSWER };

	for (size_t i = 0; i < ARRAY_SIZE(curable); i++)
		if (binaries->statuses_shown & 1u << curable[i])
			TRY(text_vector_note(notes, "some code has no names: %s. %s",
					     statuses[curable[i]].reason,
					     statuses[curable[i]].advice));
	return NULL;
}

static void advise(struct binary_explanation *explanation, const char *advice)
{
	text_copy(explanation->advice, sizeof(explanation->advice), advice);
}

void explain_status(struct buffer *out, enum symbol_status status,
		    struct binary_explanation *explanation)
{
	buffer_printf(out, "none: %s", statuses[status].reason);
	advise(explanation, statuses[status].advice);
}

void table_explain(const struct binary_state *state, struct buffer *out,
		   struct binary_explanation *explanation)
{
	static const char *const origins[] = {
		[ORIGIN_DYNSYM] = "the dynamic symbols and .eh_frame of",
		[ORIGIN_MINI_DEBUG_INFO] = "the MiniDebugInfo of",
		[ORIGIN_GO_TABLE] = "the Go runtime's table of functions in",
		[ORIGIN_SYMTAB] = "the symbol table of",
		[ORIGIN_DEBUG_FILE] = "the debug file",
		[ORIGIN_KALLSYMS] = "the kernel's list of symbols,",
	};
	const struct symbols *symbols = state->symbols;

	if (binary_is_unanswered(state)) {
		explain_status(out, SYMBOLS_NO_ANSWER, explanation);
	} else if (!symbols) {
		buffer_puts(out, "not loaded yet");
	} else if (symbols->status == SYMBOLS_MISMATCH) {
		explain_status(out, symbols->status, explanation);
		buffer_printf(out, ": %s now has %s", symbols->path,
			      symbols->seen.size ? build_id_format(&symbols->seen).text : "none");
	} else if (symbols->status) {
		explain_status(out, symbols->status, explanation);
	} else {
		bool is_cached = !strcmp(symbols->path, state->registry->cache.text);

		explanation->verified = state->binary.identity.build_id.size;
		buffer_printf(out, "%s %s%s%s", origins[symbols->origin],
			      is_cached ? "a copy in " : "", symbols->path,
			      explanation->verified ? "" : " (unverified: no build-id)");
		advise(explanation, symbols->origin == ORIGIN_DYNSYM ? GET_SYMBOLS : "");
	}
	if (state->load == LOAD_DOWNLOADING)
		buffer_puts(out, "; asking debuginfod");
}

void binary_explain(const struct binary *binary, struct binary_explanation *explanation)
{
	const struct binary_state *state = state_of(binary);
	enum symbol_status saved = symbol_status_named(state->saved_unknown ?: "");
	AUTO_BUFFER struct buffer source = {};

	*explanation = (struct binary_explanation){};
	if (state->has_saved_names) {
		buffer_puts(&source, "the names saved in the recording");
		explanation->verified = binary->identity.build_id.size;
		/* The binary itself is looked at only if some of those are no real names. */
		if (state->symbols &&
		    (state->symbols->status || state->symbols->origin == ORIGIN_DYNSYM))
			advise(explanation, GET_SYMBOLS);
	} else if (saved && (!state->symbols || state->symbols->status)) {
		explain_status(&source, saved, explanation);
		buffer_puts(&source, ", when this was recorded");
	} else {
		state->ops->explain(state, &source, explanation);
	}
	text_copy(explanation->source, sizeof(explanation->source), buffer_text(&source));
}
