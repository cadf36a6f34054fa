/* Makes what two finished sessions of one boot both hold count once, and says so in a note. */
#pragma once

#include "session/session.h"

/* For sessions on one clock, whose samples can be told apart by their times. */
MUST_CHECK struct error *drop_identical_samples(struct session *session, struct session *kept);
/*
 * For an archive and another recording. An archive keeps its times only to the slice, so no sample
 * can be recognised. What goes is all of the threads and the time that @kept has watched too.
 */
MUST_CHECK struct error *drop_covered_samples(struct session *session, struct session *kept);
