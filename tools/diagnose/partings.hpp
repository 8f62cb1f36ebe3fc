// Where the members of a communicator, window or file first made different collective calls, as their records show.
#pragma once

#include "records/job.hpp"
#include "records/record.hpp"

namespace mqdump {

struct Parting {
    enum class Aspect : uint8_t {
        call,
        root,
        op,
        size,
        place,     ///< the calls are alike, but from here on some ranks are a step ahead or behind
        forgotten  ///< it was before the oldest collective that they all still have
    };
    /// The members that did the same.
    struct Side {
        std::vector<Node> nodes;
        const Record* record;                  ///< of the first
        const RecordedCollective* collective;  ///< null if it is forgotten
    };

    Node member;
    const RecordedScope* scope;  ///< as that member has it
    uint64_t order;              ///< how many collectives came before
    Aspect aspect;
    std::vector<Side> sides;  ///< the smallest first
    /// 1 if the first side has gone on as if it had skipped the call, and -1 if as if it had added one; else 0.
    int shift = 0;

    /// All but the largest side, if one is.
    std::vector<Node> odd_ranks() const;
};

/// One for each scope on which there is any, by world and identity.
using Partings = std::map<std::pair<int32_t, uint64_t>, Parting>;
Partings find_partings(const Job& job);

}  // namespace mqdump
