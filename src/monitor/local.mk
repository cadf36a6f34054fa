libptop_a_SOURCES += \
	src/monitor/command.c src/monitor/command.h \
	src/monitor/monitor.c src/monitor/monitor.h \
	src/monitor/trigger.c src/monitor/trigger.h
