#include "base/secret_names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/text.h"

/* Only the end of a longer name is looked at. */
#define MAX_NAME 96
#define MAX_PROGRAM 32

/* These mean a secret in any place of a name, and at the end of a longer word: PGPASSWORD. */
static const char *const sure_words[] = { "password",	 "passwd",     "passphrase", "passcode",
					  "secret",	 "token",      "apikey",     "accesskey",
					  "secretkey",	 "privatekey", "authkey",    "credential",
					  "credentials", "secrets",    "passwords",  NULL };
/* These do so only at its very end: DBPWD. */
static const char *const endings[] = { "pwd", "pw", "cookie", "authorization", NULL };
/* These must be the whole of its last word. */
static const char *const last_words[] = { "auth",    "masterauth", "bearer",	"creds", "jwt",
					  "psk",     "sig",	   "signature", "hmac",	 "passin",
					  "passout", "sessionid",  "pat",	NULL };
/* With one of these as its last word, a name only tells something about a secret. */
static const char *const harmless_last_words[] = {
	"file",	   "path",	 "dir",	     "fd",     "stdin",	     "env",	"name",
	"url",	   "uri",	 "endpoint", "host",   "port",	     "command", "cmd",
	"type",	   "method",	 "provider", "store",  "encryption", "ttl",	"timeout",
	"expiry",  "expiration", "lifetime", "length", "size",	     "count",	"limit",
	"enabled", "rate",	 NULL
};
static const char *const words_before_harmless_key[] = {
	"sort",	 "partition", "primary", "foreign", "public", "cache", "routing", "group",
	"shard", "join",      "index",	 "row",	    "label",  "hot",   "mon",	  NULL
};
static const char *const words_that_only_end_in_pass[] = { "bypass", "compass", "surpass",
							   "multipass", NULL };
static const char *const switch_prefixes[] = { "no",	  "ask",    "skip", "disable", "enable",
					       "without", "prompt", "show", NULL };

static const struct client clients[] = {
	{ "mysql mysql[!d]* mysqldump* mariadb mariadb-* 7z 7z[arz] rar unrar", "p",
	  .is_attached_only = true },
	{ "redis-cli redis-benchmark valkey-cli valkey-benchmark keydb-cli", .secrets = "a" },
	{ "mongo mongosh mongodump mongorestore mongoexport mongoimport mongostat mongotop "
	  "mongofiles "
	  "cqlsh cypher-shell rabbitmqadmin mydumper myloader useradd usermod",
	  .secrets = "p" },
	{ "sshpass", "p", .wrapped = "ssh" },
	{ "docker podman nerdctl buildah skopeo helm oras oc az cf", "p", .command = "login" },
	{ "sqlcmd osql tsql bcp ipmitool zip unzip mosquitto_pub mosquitto_sub", .secrets = "P" },
	{ "ldap*", .secrets = "w" },
	{ "openssl", .secrets = "kK" },
	{ "ssh-keygen", .secrets = "NP" },
	{ "snmpget snmpgetnext snmpset snmpwalk snmpbulk* snmptable snmptrap snmpinform",
	  .secrets = "cAX" },
	{ "influx", .secrets = "t" },
	{ "curl", "b", "uUE", .separator = ':' },
	{ "http https xh", "", "a", .separator = ':' },
	{ "ab", "", "AP", .separator = ':' },
	{ "etcdctl", "", "u", .separator = ':' },
	{ "lftp", "", "u", .separator = ',' },
	{ "smbclient rpcclient smbget net", "", "U", .separator = '%' },
	{ "sqlplus sqlldr rman exp imp expdp impdp", "", "", .separator = '/' },
};

/* The words of a name, in lower case. Digits are left out, so DB2_PASS1 has "db" and "pass". */
struct name_words {
	char text[2 * MAX_NAME + 1];
	const char *words[MAX_NAME];
	size_t count;
};

static void split_name(struct name_words *split, const char *name, size_t length)
{
	char *to = split->text;

	split->count = 0;
	for (size_t first = length - MIN(length, MAX_NAME), i = first; i < length; i++) {
		unsigned char letter = name[i], before = i > first ? name[i - 1] : ' ';

		if (!isalpha(letter))
			continue;
		if (!isalpha(before) || (isupper(letter) && islower(before))) {
			to += split->count > 0;
			split->words[split->count++] = to;
		}
		*to++ = (char)tolower(letter);
		*to = '\0';
	}
}

/* Whether @word is "key" or ends in it, and what stands before does not make it a harmless one. */
static bool is_secret_key(const char *word, const char *before)
{
	char kind[MAX_NAME + 1];

	if (!strcmp(word, "keys"))
		return !strcmp(before, "api");
	if (!ends_with(word, "key"))
		return false;
	text_copy(kind, strlen(word) - strlen("key") + 1, word);
	return !is_among(*kind ? kind : before, words_before_harmless_key);
}

static bool ends_in_secret(const struct name_words *split)
{
	const char *last = split->words[split->count - 1];

	if (ends_with(last, "pass"))
		return !is_among(last, words_that_only_end_in_pass);
	return ends_with_any(last, sure_words) || ends_with_any(last, endings) ||
	       is_among(last, last_words) ||
	       is_secret_key(last, split->count > 1 ? split->words[split->count - 2] : "");
}

bool is_secret_name(const char *name, size_t length)
{
	struct name_words split;

	split_name(&split, name, length);
	if (!split.count || is_among(split.words[split.count - 1], harmless_last_words))
		return false;
	for (size_t i = 0; i < split.count; i++)
		if (ends_with_any(split.words[i], sure_words))
			return true;
	return ends_in_secret(&split);
}

bool is_secret_header(const char *name, size_t length)
{
	struct name_words split;

	split_name(&split, name, length);
	return split.count && strcmp(split.words[split.count - 1], "auth") != 0 &&
	       ends_in_secret(&split);
}

bool is_authorization_scheme(const char *word, size_t length)
{
	static const char *const schemes[] = { "basic", "bearer", "token", "negotiate", NULL };
	struct name_words split;

	split_name(&split, word, length);
	return split.count == 1 && strlen(split.words[0]) == length &&
	       is_among(split.words[0], schemes);
}

bool is_switch_name(const char *name, size_t length)
{
	struct name_words split;

	split_name(&split, name, length);
	return split.count > 1 && is_among(split.words[0], switch_prefixes);
}

static bool is_named(const struct client *client, const char *program)
{
	char glob[MAX_PROGRAM];

	for (const char *at = client->programs; *at;) {
		size_t length = strcspn(at, " ");

		if (*at == *program) {
			text_copy(glob, MIN(sizeof(glob), length + 1), at);
			if (!fnmatch(glob, program, 0))
				return true;
		}
		at += length + (at[length] == ' ');
	}
	return false;
}

const struct client *client_named(const char *program, size_t length)
{
	const char *slash = memrchr(program, '/', length);
	const char *start = slash ? slash + 1 : program;
	char name[MAX_PROGRAM] = {};

	length -= start - program;
	if (length >= sizeof(name))
		return NULL;
	memcpy(name, start, length);
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		if (is_named(&clients[i], name))
			return &clients[i];
	return NULL;
}
