/* One HTTP POST at a time, through libcurl, without ever waiting. */
#pragma once

#include "base/buffer.h"
#include "base/units.h"
#include "base/vector.h"

struct http_client;

struct http_answer {
	bool is_done;
	long status; /* 0 if there was no answer */
	/* The body, or why there is none. It is untrusted, and valid until the next post. */
	const char *reason;
};

/* It copies the texts. @login is USER:PASSWORD, or NULL. Loads libcurl. */
MUST_CHECK struct error *http_client_new(const text_vector *headers, const char *login,
					 struct http_client **client);
/* Accepts NULL. */
void http_client_free(struct http_client *client);

/* @body must stay until the answer is done. */
MUST_CHECK struct error *http_post(struct http_client *client, const char *url,
				   const struct buffer *body);
struct http_answer http_advance(struct http_client *client);
