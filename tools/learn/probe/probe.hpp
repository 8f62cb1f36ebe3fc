// What the experiments share: the ranks, the library's variables, and the layout learned so far.
#pragma once

#include "layout/layout.hpp"
#include "learn/probe/ranks.hpp"
#include "learn/probe/search.hpp"

namespace mqdump::probe {

/// A posted message, and a copy of its request.
struct Sample {
    Message message;
    Word request;
    int vci;
    Blob blob;
};
using Samples = std::vector<Sample>;

/// A message that has reached the learner, and that no receive has matched.
struct Arrival {
    int tag;
    Address sender_request;  ///< in the sender's memory; null if the send is complete
};

/// Every rank has one, but only the learner fills in the layout. The others are its peers.
class Probe {
public:
    explicit Probe(ProbeRanks& all_ranks);
    virtual ~Probe() = default;

    ProbeRanks& ranks;
    const Address anchor;  ///< roots count from here
    const Segments segments;
    const Statics statics;
    Layout layout;
    LayoutFile file;  ///< for the numbers that are not fields of the layout

    /// Runs a step on the learner alone. If the step needs a field that was not found it ends there, and the plug-in
    /// does without what it would have learned.
    void on_learner(const std::function<void()>& step) const;
    /// A barrier that returns the learner's answer on every rank, so that they all take the same path.
    bool learner_says(bool answer);

    Address root(Field field) const { return anchor + layout[field]; }
    void set_root(Field field, std::optional<Address> address);

    /// A message with a random tag, count and datatype.
    Message random_message(const Comm& comm, WorldPeer peer);
    virtual Sample sample(const Message& message, Word request) const = 0;
    Sample post(const Message& message, const char* function) const;
    /// Copies the requests again, since posting one changes the links in others.
    static Samples refreshed(Samples samples);
    /// Posts a random message on each communicator that reaches `world_rank`.
    Samples post_everywhere(int world_rank, const char* function);
    Samples post_to_remote_ranks(const char* function);

    struct Send {
        int bytes;
        const char* function;
    };
    /// Called by every rank. `sender` sends the learner these messages on MPI_COMM_WORLD, and they stay unexpected.
    std::vector<Arrival> send_unexpected(int sender, const std::vector<Send>& sends);
    /// Called by every rank. Sends and receives this many empty messages, between two barriers.
    void transfer(int sender, int receiver, int messages);

private:
    std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): every run is to be the same
    int next_unexpected_tag_ = 20011;
};

inline int tag_of(const Sample& sample) {
    return sample.message.tag;
}
inline int peer_of(const Sample& sample) {
    return sample.message.peer;
}
inline int count_of(const Sample& sample) {
    return sample.message.count;
}
inline Word datatype_of(const Sample& sample) {
    return inner_handle(sample.message.type.handle);
}
inline uint64_t buffer_of(const Sample& sample) {
    return address_of(sample.message.buffer).value();
}
inline int64_t bytes_of(const Sample& sample) {
    return sample.message.bytes();
}

Samples joined(Samples first, const Samples& second);
void cancel_all(const Samples& samples);
void free_all(Samples samples);
}  // namespace mqdump::probe
