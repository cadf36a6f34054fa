/* The style sheet of a flame graph, and its script for zoom and search, each with its tags. */
#pragma once

extern const char svg_style[], svg_script[];
