AC_PREREQ([2.69])
AC_INIT([ptop], [0.2.0])
AC_CONFIG_SRCDIR([src/cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_CANONICAL_HOST

AS_CASE([$host_os], [linux*], [], [AC_MSG_ERROR([ptop needs Linux])])

AC_USE_SYSTEM_EXTENSIONS
AC_PROG_CC
AC_SYS_LARGEFILE
AM_PROG_AR
AC_PROG_RANLIB
AC_CHECK_TOOL([STRIP], [strip])
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is missing; ./bootstrap installs it])])
PKG_PROG_PKG_CONFIG
AC_PATH_PROG([PYTHON], [python3], [python3])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_ARG_ENABLE([static], [AS_HELP_STRING([--enable-static], [link all libraries in; see make static])])
AS_IF([test "$enable_static" = yes], [
	PKG_CONFIG="$PKG_CONFIG --static"
	LDFLAGS="$LDFLAGS -static"
	dnl These two are loaded at run time, which a static program cannot do.
	with_debuginfod=no with_libcurl=no
	AC_DEFINE([STATIC_BUILD], [1], [Nothing can be loaded at run time.])
	terminfo=$(infocmp -0 -q -Q2 xterm-256color | grep '^b64:') || AC_MSG_ERROR([infocmp finds no xterm-256color])
	AC_DEFINE_UNQUOTED([BUILT_IN_TERMINFO], ["$terminfo"], [A terminal's description.])
])

AC_SEARCH_LIBS([aio_read], [rt])

dnl Where ./bootstrap unpacks libunwind when it cannot be installed beside LLVM's.
AS_IF([test "$cross_compiling" = no && test -d "$srcdir/build/libunwind/pkgconfig"], [
	PKG_CONFIG_PATH=${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}$(cd "$srcdir" && pwd)/build/libunwind/pkgconfig
	export PKG_CONFIG_PATH
])
PKG_CHECK_MODULES([REQUIRED], [ncursesw libelf libdw libunwind-generic zlib libzstd])

dnl PTOP_OPTIONAL(name, MACRO, what it is for, commands that set found=yes and add to OPTIONAL_*)
AC_DEFUN([PTOP_OPTIONAL], [
	AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [do without $3])])
	found=no
	AS_IF([test "$with_$1" != no], [$4])
	AS_IF([test $found = yes], [
		AC_DEFINE([HAVE_$2], [1], [Define for $3.])
		optional_libraries="$optional_libraries $1"
	], [test "$with_$1" = yes], [AC_MSG_ERROR([--with-$1 was given, but it was not found])])
	summary="$summary
  $(printf '%-11s %-4s' $1 $found) $3"
])

dnl PTOP_PACKAGE(MACRO, package)
AC_DEFUN([PTOP_PACKAGE], [PKG_CHECK_MODULES([$1], [$2], [
	found=yes
	OPTIONAL_CFLAGS="$OPTIONAL_CFLAGS $$1_CFLAGS"
	OPTIONAL_LIBS="$OPTIONAL_LIBS $$1_LIBS"
], [:])])

dnl PTOP_LIBRARY(header, library, function), for those without a pkg-config file
AC_DEFUN([PTOP_LIBRARY], [AC_CHECK_HEADER([$1], [AC_CHECK_LIB([$2], [$3], [
	found=yes
	OPTIONAL_LIBS="$OPTIONAL_LIBS -l$2"
])])])

dnl Red Hat installs the header without its folder.
PTOP_OPTIONAL([libiberty], [LIBIBERTY], [C++ and Rust names], [
	PTOP_LIBRARY([libiberty/demangle.h], [iberty], [rust_demangle_callback])
	AS_IF([test $found = no], [PTOP_LIBRARY([demangle.h], [iberty], [rust_demangle_callback])])])
PTOP_OPTIONAL([zydis], [ZYDIS], [x86 disassembly],
	[PTOP_LIBRARY([Zydis/Zydis.h], [Zydis], [ZydisDecoderDecodeFull])])
PTOP_OPTIONAL([capstone], [CAPSTONE], [other disassembly], [
	PTOP_PACKAGE([CAPSTONE], [capstone])
	AC_SEARCH_LIBS([dlopen], [dl])])
PTOP_OPTIONAL([lzma], [LZMA], [MiniDebugInfo], [PTOP_PACKAGE([LZMA], [liblzma])])
PTOP_OPTIONAL([traceevent], [TRACEEVENT], [tracepoint fields],
	[PTOP_PACKAGE([TRACEEVENT], [libtraceevent])])
PTOP_OPTIONAL([sqlite], [SQLITE], [SQLite export], [PTOP_PACKAGE([SQLITE], [sqlite3])])
dnl clang compiles the BPF programs, which need the kernel's headers but no C library.
dnl bpftool wraps each in a header. Debian installs it outside an ordinary user's path.
PTOP_OPTIONAL([libbpf], [LIBBPF], [BPF, which needs clang and bpftool too], [
	AC_CHECK_PROGS([BPF_CC], [clang])
	AC_PATH_PROG([BPFTOOL], [bpftool], [], [$PATH:/usr/sbin:/sbin])
	AS_CASE([$host_cpu], [x86_64 | aarch64], [], [BPF_CC=])
	AS_IF([test -n "$BPF_CC" && test -n "$BPFTOOL"], [PTOP_PACKAGE([LIBBPF], [libbpf >= 1.0])])])
AM_CONDITIONAL([HAVE_LIBBPF], [test $found = yes])
AC_SUBST([BPF_INCLUDES], [$($CC $CPPFLAGS -E -v - </dev/null 2>&1 |
	sed -n 's|^ \(/[[^ ]]*\)$|-idirafter \1|p' | tr '\n' ' ')])
dnl These two bring in dozens of libraries, so they are loaded only when they are used.
PTOP_OPTIONAL([debuginfod], [DEBUGINFOD], [downloading debug files],
	[AC_CHECK_HEADER([elfutils/debuginfod.h], [found=yes; AC_SEARCH_LIBS([dlopen], [dl])])])
PTOP_OPTIONAL([libcurl], [LIBCURL], [pushing to Pyroscope],
	[AC_CHECK_HEADER([curl/curl.h], [found=yes; AC_SEARCH_LIBS([dlopen], [dl])])])

AC_SUBST([OPTIONAL_CFLAGS])
AC_SUBST([OPTIONAL_LIBS])
AC_DEFINE_UNQUOTED([OPTIONAL_LIBRARIES], ["$optional_libraries"], [For --version.])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test $have_cmocka = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_RESULT([
$PACKAGE_STRING$summary
  $(printf '%-11s %-4s' cmocka $have_cmocka) unit tests
])
