// What is pending between each two ranks or, in a large job, between each two blocks of them.
#pragma once

#include "diagnose/verdict.hpp"

namespace mqdump {

struct Matrix {
    struct Cell {
        size_t sent = 0;         ///< messages that have not been received
        size_t awaited = 0;      ///< receives that have no message
        bool is_absent = false;  ///< the one is awaited in a collective that the other is in
    };

    explicit Matrix(const Judgement& judgement);

    Node block;  ///< how many ranks share a row, or a column
    /// By the blocks of sender and receiver. The first may be `any`.
    std::map<std::pair<int32_t, int32_t>, Cell> cells;
};

}  // namespace mqdump
