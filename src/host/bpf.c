#include "host/bpf.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "host/kernel.h"

#define MAX_BPF_FUNCTIONS 256
#define OWN_PREFIX "ptop_"

static long bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	return syscall(SYS_bpf, command, attr, sizeof(*attr));
}

/* A function of a BPF program other than its first. Only kallsyms has its name. */
struct subprogram {
	uint64_t address;
	uint32_t length;
	uint8_t tag[BPF_TAG_SIZE];
	bool is_sent;
};

struct bpf_scan {
	record_sink *sink;
	void *context;
	VECTOR(struct subprogram) subprograms;
};

static void bpf_scan_deinit(struct bpf_scan *scan)
{
	vector_free(&scan->subprograms);
}

static struct error *send_bpf_function(struct bpf_scan *scan, uint64_t address, uint32_t length,
				       const char *name)
{
	return scan->sink(scan->context,
			  &(struct record){ .type = PERF_RECORD_KSYMBOL,
					    .ksymbol = { address, length, 0, name } });
}

/* As the kernel spells it. @name need not be terminated. */
static struct path bpf_name(const uint8_t tag[BPF_TAG_SIZE], const char *name)
{
	struct build_id id = build_id_from(tag, BPF_TAG_SIZE);

	return path_format("bpf_prog_%s%s%.*s", build_id_format(&id).text, *name ? "_" : "",
			   BPF_OBJ_NAME_LEN, name);
}

static struct error *scan_bpf_program(struct bpf_scan *scan, uint32_t id)
{
	uint8_t tags[MAX_BPF_FUNCTIONS][BPF_TAG_SIZE] = {};
	uint64_t addresses[MAX_BPF_FUNCTIONS] = {};
	uint32_t lengths[MAX_BPF_FUNCTIONS] = {};
	struct bpf_prog_info info = {
		.nr_jited_ksyms = MAX_BPF_FUNCTIONS,
		.nr_jited_func_lens = MAX_BPF_FUNCTIONS,
		.jited_ksyms = (uintptr_t)addresses,
		.jited_func_lens = (uintptr_t)lengths,
		.nr_prog_tags = MAX_BPF_FUNCTIONS,
		.prog_tags = (uintptr_t)tags,
	};
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.prog_id = id;

	AUTO_CLOSE int fd = (int)bpf(BPF_PROG_GET_FD_BY_ID, &attr);

	attr.info.bpf_fd = fd;
	attr.info.info_len = sizeof(info);
	attr.info.info = (uintptr_t)&info;
	if (fd < 0 || bpf(BPF_OBJ_GET_INFO_BY_FD, &attr) || !addresses[0])
		return NULL;
	for (size_t i = 1; i < MAX_BPF_FUNCTIONS && addresses[i]; i++) {
		struct subprogram subprogram = { .address = addresses[i], .length = lengths[i] };

		memcpy(subprogram.tag, tags[i], BPF_TAG_SIZE);
		/* The names of ptop's own helpers are not worth 60 ms of reading at each start. */
		if (!strncmp(info.name, OWN_PREFIX, strlen(OWN_PREFIX)))
			TRY(send_bpf_function(scan, addresses[i], lengths[i],
					      bpf_name(tags[i], "").text));
		else
			TRY(vector_push(&scan->subprograms, subprogram));
	}
	return send_bpf_function(scan, addresses[0], lengths[0],
				 bpf_name(info.tag, info.name).text);
}

static int compare_subprograms(const void *left, const void *right)
{
	const struct subprogram *a = left, *b = right;

	return COMPARE(a->address, b->address);
}

static struct error *send_if_subprogram(void *context, char *line, bool *stop)
{
	struct bpf_scan *scan = context;
	struct kallsyms_line symbol;

	*stop = false;
	if (!ends_with(line, "[bpf]") || !parse_kallsyms_line(line, &symbol))
		return NULL;

	struct subprogram *found =
		bsearch(&(struct subprogram){ .address = symbol.address }, scan->subprograms.items,
			scan->subprograms.count, sizeof(*found), compare_subprograms);

	if (!found)
		return NULL;
	found->is_sent = true;
	return send_bpf_function(scan, found->address, found->length, symbol.name);
}

static bool next_bpf_program(uint32_t *id)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.start_id = *id;
	if (bpf(BPF_PROG_GET_NEXT_ID, &attr))
		return false;
	*id = attr.next_id;
	return true;
}

struct error *host_scan_bpf(const struct host *host, record_sink *sink, void *context)
{
	AUTO(bpf_scan_deinit) struct bpf_scan scan = { .sink = sink, .context = context };

	for (uint32_t id = 0; next_bpf_program(&id);)
		TRY(scan_bpf_program(&scan, id));
	if (!scan.subprograms.count)
		return NULL;
	vector_sort(&scan.subprograms, compare_subprograms);
	TRY(host_read_lines(host, "kallsyms", send_if_subprogram, &scan));
	vector_for_each(left, &scan.subprograms)
		if (!left->is_sent)
			TRY(send_bpf_function(&scan, left->address, left->length,
					      bpf_name(left->tag, "").text));
	return NULL;
}
