/* embedder LIBJVM: has a JVM inside it, and takes SIGQUIT as the order to quit, as nginx does. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define JNI_VERSION_1_8 0x10008

/* These are JNI's JavaVMOption and JavaVMInitArgs, so that no JDK is needed to compile this. */
struct jvm_option {
	const char *text;
	void *extra;
};

struct jvm_arguments {
	int version, option_count;
	struct jvm_option *options;
	unsigned char ignores_unknown;
};

/* The places of these in JNI's table of functions. */
enum { FIND_CLASS = 6, GET_STATIC_METHOD_ID = 113, CALL_STATIC_LONG_METHOD = 129 };

/* Each call passes through generated code, for which ptop will want names. */
static void run_java(void ***environment)
{
	void *(*find_class)(void *, const char *) = (*environment)[FIND_CLASS];
	void *(*find_method)(void *, void *, const char *, const char *) =
		(*environment)[GET_STATIC_METHOD_ID];
	long (*call)(void *, void *, void *, ...) = (*environment)[CALL_STATIC_LONG_METHOD];
	void *class = find_class(environment, "java/lang/System");
	void *method = find_method(environment, class, "nanoTime", "()J");

	for (;;)
		call(environment, class, method);
}

static void quit(int number)
{
	_exit(number);
}

int main(int count, char **words)
{
	struct jvm_option option = { .text = "-XX:+PerfDisableSharedMem" };
	struct jvm_arguments arguments = { JNI_VERSION_1_8, 1, &option, 0 };
	void *library = count == 2 ? dlopen(words[1], RTLD_NOW) : NULL, *jvm, *environment;
	int (*create)(void **, void **, void *) =
		library ? dlsym(library, "JNI_CreateJavaVM") : NULL;

	if (!create || create(&jvm, &environment, &arguments))
		return 1;
	signal(SIGQUIT, quit);
	puts("ready");
	fflush(stdout);
	run_java(environment);
}
