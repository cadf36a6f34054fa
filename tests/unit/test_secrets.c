/* What is masked in a command line, and what is not. In these texts, '|' separates the words. */
#include "testing.h"

#include "base/secrets.h"

static void replace_bytes(struct buffer *text, char from, char to)
{
	for (size_t i = 0; i < text->size; i++)
		if (text->data[i] == from)
			text->data[i] = to;
}

static const char *masked(struct buffer *out, const char *line)
{
	AUTO_BUFFER struct buffer words = {};

	buffer_puts(&words, line);
	replace_bytes(&words, '|', '\0');
	mask_secrets(out, cursor_over(words.data, words.size, false));
	replace_bytes(out, '\0', '|');
	assert_ok(buffer_check(out));
	return buffer_text(out);
}

static void assert_masked(const char *line, const char *expected)
{
	AUTO_BUFFER struct buffer out = {};

	assert_string_equal(masked(&out, line), expected);
}

/* Each %s is where a secret stands. */
static const char *const forms[] = {
	"app|postgres://ann:%s@db:5432/shop",
	"app|--broker=amqp://:%s@queue",
	"ptop|record|--push|https://ann:%s@store/path",
	"app|ann:%s@tcp(db:3306)/shop",
	"app|jdbc:mysql://db/shop?user=ann&password=%s&ssl=true",
	"app|https://store/a?X-Amz-Signature=%s&b=1",
	"app|Server=db;Pwd=%s;Database=shop",
	"app|--password=%s|next",
	"app|--password|%s|next",
	"app|-db-pass|%s",
	"app|--apiKey=%s",
	"app|--client_secret|%s",
	"java|-Djavax.net.ssl.keyStorePassword=%s|Main",
	"env|PGPASSWORD=%s|AWS_SECRET_ACCESS_KEY=%s|psql",
	"docker|run|-e|MYSQL_PWD=%s|image",
	"redis-server|--requirepass|%s|--masterauth|%s",
	"app|--config|{\"user\":\"ann\",\"token\": \"%s\"}",
	"curl|-H|Authorization: %s|https://store",
	"curl|-u|ann:%s|https://store",
	"curl|-sSu|ann:%s",
	"curl|--user=ann:%s",
	"/usr/bin/mysql|-uann|-p%s|shop",
	"mysqldump|-p%s",
	"redis-cli|-h|cache|-a|%s|ping",
	"mongosh|-u|ann|-p|%s",
	"sshpass|-p|%s|ssh|-p|22|host",
	"docker|login|-u|ann|-p|%s",
	"ldapsearch|-w|%s",
	"smbclient|-U|ann%%%s",
	"sqlplus|ann/%s@shop",
	"sh|-c|mysql -p%s shop && app --token %s --verbose",
	"sh|-c|sh -c 'app --password=%s --verbose'",
	"sh|-c|N=$(mysql -uroot -p%s -e 'select 1')",
	"sh|-c|cd /x&&mysqldump -p%s shop",
	"sh|-c|mysql a; mysql b; mysql c; mysql d; redis-cli -a %s ping",
	"sh|-c|mysql a mysql b mysql c mysql d redis-cli -a %s ping",
	"snmpwalk|-v2c|-c|%s|host",
	"rman|target|/|catalog|ann/%s@shop",
	"sqlldr|control=jobs/a.ctl|userid=ann/%s@shop",
	"app|--dsn=ann@example.com:%s@db/shop",
	"curl|-u|%s:|https://store",
	"curl|-suann:%s",
	"curl|--cert|ann.pem:%s",
	"curl|-d|user[name]=ann&user[password]=%s",
	"curl|-d|user%%5Bpassword%%5D=%s",
	"curl|-d|{\"password\" : \"%s\"}",
	"psql|host=db password = %s dbname=shop",
	"python3|-c|password = '%s'",
	"app|/password:%s",
	"git|-c|http.extraheader=AUTHORIZATION: basic %s|fetch",
	"ssh|host|curl|-H|Authorization:|Bearer|%s",
	"app|DBPWD=%s|--rootpw=%s",
	"app|--masterkey|%s|--api-keys=%s",
	"beam.smp|-setcookie|%s",
	"worker: postgres://ann:%s@db/shop idle",
};

static void assert_form(const char *form, const char *secret)
{
	AUTO_BUFFER struct buffer line = {}, expected = {};

	buffer_printf(&line, form, secret, secret);
	buffer_printf(&expected, form, SECRET_MASK, SECRET_MASK);
	assert_masked(buffer_text(&line), buffer_text(&expected));
}

static void each_form_loses_its_secret_and_nothing_else(UNUSED void **state)
{
	static const char *const secrets[] = { "hunter2", "Tr0ub4dor.3_x", "a+b/c==", "p@ss!w$rd",
					       "pässwörd" };

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		for (size_t j = 0; j < ARRAY_SIZE(secrets); j++)
			assert_form(forms[i], secrets[j]);
}

static void a_secret_may_hold_separators(UNUSED void **state)
{
	assert_form("app|--password=%s|next", "two words; a=b");
	assert_form("app|--password|%s|next", "two words");
	assert_form("app|redis://ann:%s@cache/0", "a#b?c:d");
	assert_form("app|postgres://ann:%s@db/shop", "2024/a@b/c'd");
	assert_form("java|-Durl=jdbc:%s@db:1521/shop", "oracle:thin:ann/hunter2");
	assert_form("sh|-c|app --password '%s' next", "two words");
	assert_form("git|clone|https://%s@host/a.git", "ghp_0123456789abcdefghij");
}

/* The kernel, or ptop's own limit, can cut a command line anywhere. */
static void a_cut_line_keeps_no_start_of_a_secret(UNUSED void **state)
{
	assert_masked("app|postgres://ann:hunt", "app|postgres://ann:***");
	assert_masked("app|{\"password\":\"hunt", "app|{\"password\":\"***");
}

static void what_tells_jobs_apart_stays(UNUSED void **state)
{
	static const char *const lines[] = {
		"ssh|-p|2222|ann@host",
		"mysql|-p|shop",
		"mysql|-P3306|-h|db",
		"docker|run|-p|80:8080|app@sha256:0123",
		"psql|--no-password|shop",
		"app|--password-file=/etc/app/pw|--token-ttl|60",
		"app|--sort-key=name|--bypass|cache",
		"app|--token|--verbose",
		"app|--auth=true",
		"ffmpeg|-pass|2",
		"env|PWD=/home/ann|make",
		"app|http://host:8080/a?b=c|http://[::1]:80/|https://ann@host/",
		"scp|ann@host:/etc/passwd|.",
		"gunicorn|auth:app|token_service.wsgi:application",
		"docker|run|-v|secret:/run/a|token-service:v1.2",
		"java|-cp|token.jar:lib/a.jar|Main",
		"sh|-c|curl http://$HOST:$PORT/job/17",
		"sh|-c|redis-cli ping; ls -a folder",
		"app|--max-tokens|4096|--bind=tcp://0.0.0.0:*",
		"find|/var/lib/mysql|-print",
		"rsync|host:/data/user@1000|.",
		"auth: worker process 3",
		"nginx: worker process",
		"postgres: ann shop 10.0.0.1(5432) idle",
		"",
	};

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		assert_masked(lines[i], lines[i]);
}

/* A command line is masked again each time that it is read from a file. */
static void masking_again_changes_nothing(UNUSED void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		assert_form(forms[i], SECRET_MASK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_form_loses_its_secret_and_nothing_else),
		cmocka_unit_test(a_secret_may_hold_separators),
		cmocka_unit_test(a_cut_line_keeps_no_start_of_a_secret),
		cmocka_unit_test(what_tells_jobs_apart_stays),
		cmocka_unit_test(masking_again_changes_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
