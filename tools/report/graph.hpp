// The graph of waits and unreceived messages, with like ranks folded into one box.
#pragma once

#include "report/report.hpp"

namespace mqdump {

struct Graph {
    struct Box {
        std::string label;  ///< of several lines
        bool is_culprit;
        std::vector<Node> nodes;
    };
    struct Arrow {
        size_t from;
        size_t to;
        std::string label;
        bool is_message;  ///< and not a wait
    };

    explicit Graph(const Report& report);

    std::vector<Box> boxes;  ///< the culprits' first
    std::vector<Arrow> arrows;
    size_t arrows_left_out = 0;
};

}  // namespace mqdump
