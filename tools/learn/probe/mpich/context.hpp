// What the experiments on MPICH share: its pools, and the samples that come from them.
#pragma once

#include "learn/probe/mpich/pools.hpp"
#include "learn/probe/probe.hpp"

namespace mqdump::probe {

class ProbeContext : public Probe {
public:
    explicit ProbeContext(ProbeRanks& all_ranks);

    const Pool comms;
    const Pool datatypes;
    const Pool requests;
    const Address builtin_comms;  ///< MPIR_Comm_builtin

    bool is_ch3() const { return layout.has(Field::comm_connections); }
    /// Learns the distance between VCIs' copies of a root, from the copy of one VCI other than the first.
    void set_stride(Field stride, Field first, std::optional<Address> copy, int vci);

    Blob read_comm(const Comm& comm) const;
    int64_t context_width() const { return layout[Field::comm_receive_context] - layout[Field::comm_context]; }
    uint64_t context_of(const Comm& comm, Field which = Field::comm_receive_context) const;

    Sample sample(const Message& message, Word request) const override;
    /// The requests that appear while `action` runs, other than the one that it returns.
    Candidates<Address> other_new_request(const std::function<Word()>& action) const;

    /// Where the samples hold their communicator's receive context.
    Offsets find_context(const Samples& samples, int64_t width) const;
    /// Learns where the samples hold their buffer, count and datatype.
    void learn_data(const Samples& samples, Field buffer, Field count, Field datatype);
};

/// The samples on one VCI, in posting order.
Samples on_vci(Samples samples, int vci);
/// Some VCI other than the first that a sample uses.
std::optional<int> further_vci(const Samples& samples);

}  // namespace mqdump::probe
