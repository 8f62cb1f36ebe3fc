// The user's choices of how much a report shows, and how.
#pragma once

#include <cstddef>

namespace mqdump {

struct Style {
    bool unfolded = false;  ///< --all
    bool with_stacks = false;
    bool coloured = false;
    size_t history = 0;  ///< how many of each thread's recorded calls to show
};

}  // namespace mqdump
