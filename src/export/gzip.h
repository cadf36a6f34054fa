/* Compresses a stream of bytes into a destination. */
#pragma once

#include "export/destination.h"

struct gzip;

/* @destination must outlive the stream. */
MUST_CHECK struct error *gzip_new(const struct destination *destination, struct gzip **gzip);
/* Accepts NULL. */
void gzip_free(struct gzip *gzip);
/* Consumes @bytes. The call that @is_last ends the stream. */
MUST_CHECK struct error *gzip_write(struct gzip *gzip, struct buffer *bytes, bool is_last);
