libptop_a_SOURCES += \
	src/callchain/chain.c src/callchain/chain.h \
	src/callchain/chain_cache.h \
	src/callchain/chain_walk.h \
	src/callchain/saved_chain.c \
	src/callchain/user_chain.c
