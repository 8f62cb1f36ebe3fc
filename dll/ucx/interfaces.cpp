#include "ucx/interfaces.hpp"

#include "ucx/shapes.hpp"

namespace mqdump::dll::ucx {

Interfaces read_interfaces(const Reader& reader, Address worker, Digest& movement) {
    using enum Field;
    const Target& target = reader.target;
    const Layout& layout = reader.layout;
    const auto read = [&](Address address, int64_t size) { return target.read(address, size); };
    Interfaces found;
    if (!layout.has(ucx_interfaces, ucx_memory_domain, ucx_read_index))
        return found;
    Reader::if_readable([&] {
        const Copy list = read(worker + layout[ucx_interfaces], uct::interface_count + 4);
        const int32_t count = list.i32(uct::interface_count);
        if (count < 1 || count > uct::most_interfaces)
            return;
        const Copy entries = read(list.pointer(0), 8 * int64_t{count});
        bool are_known = true;
        for (int64_t i = 0; i < count; ++i) {
            // ucp_worker_iface_t starts with UCT's interface.
            const Address interface = target.read_pointer(entries.pointer(8 * i));
            const uct::Medium medium = uct::medium_of(target.read_pointer(interface + layout[ucx_memory_domain]), read);
            if (medium == uct::Medium::fifo)
                movement.add(read(interface + layout[ucx_read_index], 8).bytes());
            found.use_tcp |= medium == uct::Medium::tcp;
            are_known &= medium != uct::Medium::unknown;
        }
        found.are_counted = are_known;
    });
    return found;
}

}  // namespace mqdump::dll::ucx
