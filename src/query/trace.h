/* The fields of a tracepoint as text, from the formats that the recording carries. */
#pragma once

#include "base/intern.h"
#include "record/recording.h"

struct trace_decoder;

MUST_CHECK struct error *trace_decoder_new(const struct recording *recording,
					   struct trace_decoder **decoder);
void trace_decoder_free(struct trace_decoder *decoder);

/* Appends "prev_comm=cc1 prev_pid=17 ...", or in brackets why the payload cannot be decoded. */
void trace_decode(struct trace_decoder *decoder, const struct event *event,
		  const struct string *payload, struct buffer *out);
