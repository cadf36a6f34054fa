/*
 * The loop that owns the model. Each turn waits for the source, the sinks, the workers, signals or
 * the keyboard, does what is due, and tells the front end what it needs to show.
 */
#pragma once

#include "monitor/command.h"
#include "monitor/trigger.h"
#include "save/saver.h"
#include "source/live.h"
#include "source/operations.h"

struct monitor {
	struct workspace workspace;
	struct session *live; /* NULL over files */
	struct command command;
	struct saver saver;
	VECTOR(struct sink *) sinks; /* It owns them, and evicts what all of them have taken. */
	struct trigger trigger;
	bool takes_snapshots;		/* on SIGUSR2 */
	VECTOR(uint64_t) snapshots_due; /* each when the history has been sealed up to then */
	int signals;
	sigset_t ignored; /* when ptop was started, which a command inherits */
	bool command_is_target;
	bool terminal_signalled; /* the last signal, which then went to the command too */
};

struct monitor_news {
	bool has_input, input_closed;
	int signal;	/* one that the monitor does not handle itself, or 0 */
	bool has_ended; /* sampling, in this turn */
	bool triggered;
	bool has_saved;
	struct save_result save;
};

/* Needs monitor_deinit() even when it fails. */
MUST_CHECK struct error *monitor_init(struct monitor *monitor);
/* Ends the command, if it still runs, and completes the saves. */
void monitor_deinit(struct monitor *monitor);

/*
 * From here on, signals come as news. Job control and resizing are only for a front end with a
 * screen.
 */
MUST_CHECK struct error *monitor_catch_signals(struct monitor *monitor, bool has_screen);
/* Starts sampling, then the command if there is one. @command_is_target, or else only a timer. */
MUST_CHECK struct error *monitor_start(struct monitor *monitor, struct capture_config capture,
				       const struct live_options *options,
				       const struct command_config *command,
				       bool command_is_target);

/* Attaches the sinks to the live session. They tell their troubles in @notes. */
MUST_CHECK struct error *monitor_begin_sinks(struct monitor *monitor, text_vector *notes);
/* Call this after monitor_stop(). The failure of one sink does not keep the others from ending. */
MUST_CHECK struct error *monitor_finish_sinks(struct monitor *monitor);

/*
 * One turn, which ends by @deadline, or when @input can be read or @output written. Either may be
 * -1. After a signal that is to end ptop, take no more turns; no write then waits long for a
 * reader.
 */
MUST_CHECK struct error *monitor_turn(struct monitor *monitor, int input, int output,
				      uint64_t deadline, struct monitor_news *news);
/* Ends sampling, and requests the snapshots that are still due. */
MUST_CHECK struct error *monitor_stop(struct monitor *monitor);
/*
 * Ends the command after sampling has ended, by @signal or else 0. Returns the command's exit
 * status, or 0 if there is none or it was cut short only because sampling was complete.
 */
int monitor_end_command(struct monitor *monitor, int signal);
