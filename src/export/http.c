#include "export/http.h"

#ifdef HAVE_LIBCURL
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>

#include "base/text.h"

/* Loaded on demand: with TLS, linking it would add dozens of libraries to each start. */
#define LIBRARY "libcurl.so.4"
#define TIMEOUT_SECONDS 30L
#define MAX_BODY_SIZE (256 * KIB)

#define CURL_FUNCTIONS(each)                                                                       \
	each(easy_init) each(easy_cleanup) each(easy_setopt) each(easy_getinfo) each(multi_init)   \
		each(multi_cleanup) each(multi_add_handle) each(multi_remove_handle)               \
			each(multi_perform) each(slist_append) each(slist_free_all)
#define DECLARE(name) __typeof__(&curl_##name) name; /* NOLINT(bugprone-macro-parentheses) */
#define LOOK_UP(name) &&(client->name = (__typeof__(client->name))dlsym(library, "curl_" #name))

struct curl_client {
	struct http_client http;
	CURL_FUNCTIONS(DECLARE)
	CURL *easy;
	CURLM *multi;
	struct curl_slist *headers;
	char failure[CURL_ERROR_SIZE];
	struct buffer body;
};

static size_t keep_start(const char *bytes, UNUSED size_t one, size_t size, void *context)
{
	struct curl_client *client = context;

	buffer_add(&client->body, bytes, MIN(size, MAX_BODY_SIZE - client->body.size));
	return size;
}

static struct error *set_up(struct curl_client *client, const text_vector *headers,
			    const char *login)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NODELETE);

	if (!(library CURL_FUNCTIONS(LOOK_UP)))
		return error_new("--push needs %s: %s", LIBRARY, dlerror());
	TRY_ALLOC(client->easy = client->easy_init());
	TRY_ALLOC(client->multi = client->multi_init());
	vector_for_each(header, headers) {
		struct curl_slist *longer = client->slist_append(client->headers, *header);

		TRY_ALLOC(longer);
		client->headers = longer;
	}
	client->easy_setopt(client->easy, CURLOPT_HTTPHEADER, client->headers);
	client->easy_setopt(client->easy, CURLOPT_USERPWD, login);
	client->easy_setopt(client->easy, CURLOPT_USERAGENT, "ptop");
	client->easy_setopt(client->easy, CURLOPT_TIMEOUT, TIMEOUT_SECONDS);
	client->easy_setopt(client->easy, CURLOPT_NOSIGNAL, 1L);
	client->easy_setopt(client->easy, CURLOPT_ERRORBUFFER, client->failure);
	client->easy_setopt(client->easy, CURLOPT_WRITEFUNCTION, keep_start);
	client->easy_setopt(client->easy, CURLOPT_WRITEDATA, client);
	if (getenv("CURL_CA_BUNDLE"))
		client->easy_setopt(client->easy, CURLOPT_CAINFO, getenv("CURL_CA_BUNDLE"));
	return NULL;
}

static void free_client(struct http_client *http)
{
	struct curl_client *client = CONTAINER_OF(http, struct curl_client, http);

	if (client->easy) {
		client->multi_remove_handle(client->multi, client->easy);
		client->easy_cleanup(client->easy);
		client->multi_cleanup(client->multi);
		client->slist_free_all(client->headers);
	}
	buffer_deinit(&client->body);
	free(client);
}

static struct error *post(struct http_client *http, const char *url, const struct buffer *body)
{
	struct curl_client *client = CONTAINER_OF(http, struct curl_client, http);

	*client->failure = '\0';
	client->body.size = 0;
	client->easy_setopt(client->easy, CURLOPT_POSTFIELDSIZE, (long)body->size);
	client->easy_setopt(client->easy, CURLOPT_POSTFIELDS, body->data);
	if (client->easy_setopt(client->easy, CURLOPT_URL, url) ||
	    client->multi_add_handle(client->multi, client->easy))
		return error_no_memory();
	return NULL;
}

static struct http_answer advance(struct http_client *http)
{
	struct curl_client *client = CONTAINER_OF(http, struct curl_client, http);
	struct http_answer answer = {};
	int running = 0;

	client->multi_perform(client->multi, &running);
	if (running)
		return answer;
	answer.is_done = true;
	client->easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &answer.status);
	answer.reason = answer.status ? buffer_text(&client->body) : client->failure;
	client->multi_remove_handle(client->multi, client->easy);
	return answer;
}

struct error *http_client_new(const text_vector *headers, const char *login,
			      struct http_client **http)
{
	struct curl_client *client = calloc(1, sizeof(*client));

	TRY_ALLOC(client);
	client->http =
		(struct http_client){ .post = post, .advance = advance, .free = free_client };
	*http = &client->http;
	return set_up(client, headers, login);
}
#else
struct error *http_client_new(UNUSED const text_vector *headers, UNUSED const char *login,
			      UNUSED struct http_client **client)
{
	return error_new("this ptop was built without libcurl, which --push needs; install "
			 "libcurl4-openssl-dev and rebuild");
}
#endif
