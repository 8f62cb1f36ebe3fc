#include "learn/probe/ucx.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

/// ucp_worker.ifaces and uct_base_iface_t.md. Returns the interfaces that receive through a FIFO.
std::vector<Address> learn_interfaces(Layout& layout, Address worker) {
    const Blob members(worker, layout[ucx_matching]);
    const auto interfaces_at = [&](int64_t list) {
        const int32_t count = members.i32(list + uct::interface_count);
        std::vector<Holder> interfaces;
        for (int64_t i = 0; count <= uct::most_interfaces && i < count; ++i)
            interfaces.push_back({Blob(read_pointer(read_pointer(members.pointer(list) + 8 * i)), 1024), {}});
        return interfaces;
    };
    const auto medium = [](const Holder& interface, int64_t domain) {
        return uct::medium_of(interface.blob.pointer(domain), read_blob);
    };
    const auto find_domain = [&](int64_t list) {
        return common_offset(interfaces_at(list), 8, [&](const Holder& interface, int64_t at) {
            return medium(interface, at) != uct::Medium::unknown;
        });
    };
    const Offset list = find_offset({0, members.size()}, 8, [&](int64_t at) { return !find_domain(at).empty(); });
    const Offset domain = list ? find_domain(*list).only() : std::nullopt;
    if (!list || !domain)
        return {};
    layout.set(ucx_interfaces, list);
    layout.set(ucx_memory_domain, domain);
    std::vector<Address> fifos;
    for (const Holder& interface : interfaces_at(*list))
        if (medium(interface, *domain) == uct::Medium::fifo)
            fifos.push_back(interface.blob.address());
    return fifos;
}

/// uct_mm_iface_t.read_index: the word, in one of these interfaces, that rises by one for each message.
void learn_read_index(Probe& probe, const std::vector<Address>& fifos) {
    constexpr int64_t largest_interface = 4096;
    using Word = std::pair<Address, int64_t>;
    std::vector<Word> words;
    for (const Address fifo : fifos)
        for (int64_t at = 0; at < largest_interface; at += 8)
            words.emplace_back(fifo, at);
    const auto value_of = [](const Word& word) { return Blob(word.first + word.second, 8).u64(0); };
    Candidates counters(std::move(words));
    // The learner's earlier sends may have started to set up connections. A round trip brings in the answers to that.
    for (const int remote : remote_ranks) {
        probe.transfer(learner_rank, remote, 1);
        probe.transfer(remote, learner_rank, 1);
    }
    for (const int messages : {7, 0, 19})
        counters = counters.rising(value_of, messages, messages,
                                   [&] { probe.transfer(remote_ranks[0], learner_rank, messages); });
    if (const auto counter = counters.only())
        probe.layout.set(ucx_read_index, counter->second);
}

}  // namespace

// The newer protocols keep the length and buffer in send.state.dt_iter. Each send may use either kind.
void learn_ucx_send_data(Layout& layout, const Samples& sends) {
    Samples newer;
    Samples older;
    for (const Sample& s : sends)
        ((s.blob.at(ucp::request::flags, 4) & ucp::request_flag::uses_iterator) != 0 ? newer : older).push_back(s);
    set_in_ucx_request(layout, ucx_iterator_bytes, common_offset(newer, 8, [](const Sample& s, int64_t at) {
                           return s.blob.u64(at) == static_cast<uint64_t>(bytes_of(s)) &&
                                  s.blob.u64(at + ucp::iterator::buffer) == buffer_of(s);
                       }));
    set_in_ucx_request(layout, ucx_send_bytes, find_field(older, 8, bytes_of));
    set_in_ucx_request(layout, ucx_send_buffer, find_field(older, 8, buffer_of));
}

void learn_ucx_counters(Probe& probe, const std::function<Address()>& worker) {
    std::vector<Address> fifos;
    probe.on_learner([&] { fifos = learn_interfaces(probe.layout, worker()); });
    learn_read_index(probe, fifos);
}

}  // namespace mqdump::probe
