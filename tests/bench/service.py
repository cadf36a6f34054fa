#!/usr/bin/env python3
"""Prints a C program with the profile of a large service: a few hot paths and a long tail.

    service.py > service.c && cc -O1 -g -fno-omit-frame-pointer -pthread service.c -o service
    ./service THREADS SECONDS

Function fT_N is number N of tier T. It does some arithmetic on a request, and hands the request to
one function of the next tier.
"""
import random

TIERS = 22
FUNCTIONS_PER_TIER = 140
ENDPOINTS = 6
# Out of 1,024 requests: those that take the usual path, and each of three rare ones. The rest end.
USUAL, RARE = 936, (40, 20, 10)

PROLOGUE = """\
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

typedef unsigned long long request;
#define STIR(r) (r = (r ^ r >> 29) * 0xbf58476d1ce4e5b9ull + 1)
#define HANDLER __attribute__((noinline)) request
"""

EPILOGUE = """\
static void *serve(void *first)
{
	for (request r = (request)(size_t)first;; STIR(r))
		r += endpoints[(r >> 40) % (sizeof(endpoints) / sizeof(*endpoints))](r);
	return NULL;
}

int main(int count, char **arguments)
{
	pthread_t worker;

	if (count < 3)
		return 2;
	for (size_t left = strtoul(arguments[1], NULL, 10); left; left--)
		pthread_create(&worker, NULL, serve, (void *)left);
	return sleep(strtoul(arguments[2], NULL, 10));
}
"""


def handler(tier: int, number: int, chance: random.Random) -> str:
    rounds = min(int(12 * chance.paretovariate(1.1)), 400)
    lines = [f"HANDLER f{tier}_{number}(request r)", "{",
             f"\tfor (int round = {rounds}; round; round--)", "\t\tSTIR(r);"]
    limit = 0
    for share in (USUAL, *RARE) if tier + 1 < TIERS else ():
        limit += share
        callee = f"f{tier + 1}_{chance.randrange(FUNCTIONS_PER_TIER)}"
        lines += [f"\tif (r >> 54 < {limit})", f"\t\treturn {callee}(r) + {number + 1};"]
    return "\n".join([*lines, "\treturn r;", "}", ""])


def main() -> None:
    chance = random.Random(8)
    print(PROLOGUE)
    for tier in range(TIERS - 1, -1, -1):
        for number in range(FUNCTIONS_PER_TIER):
            print(handler(tier, number, chance))
    names = ", ".join(f"f0_{number}" for number in range(ENDPOINTS))
    print(f"static request (*const endpoints[])(request) = {{ {names} }};\n")
    print(EPILOGUE)


if __name__ == "__main__":
    main()
