/* One HTTP POST at a time, through libcurl, without ever waiting. */
#pragma once

#include "base/buffer.h"
#include "base/units.h"
#include "base/vector.h"

struct http_answer {
	bool is_done;
	long status; /* 0 if there was no answer */
	/* The body, or why there is none. It is untrusted, and valid until the next post. */
	const char *reason;
};

struct http_client {
	/* @body must stay until the answer is done. */
	struct error *(*post)(struct http_client *client, const char *url,
			      const struct buffer *body);
	struct http_answer (*advance)(struct http_client *client);
	void (*free)(struct http_client *client);
};

/*
 * Loads libcurl, and fails in a ptop that was built without it. It copies the texts. @login is
 * USER:PASSWORD, or NULL. A client that is not NULL must be freed, even after a failure.
 */
MUST_CHECK struct error *http_client_new(const text_vector *headers, const char *login,
					 struct http_client **client);
