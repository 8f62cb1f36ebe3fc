#include "openmpi/opal.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace mqdump::dll::openmpi {
namespace {

constexpr int64_t most_items = 1 << 24;

}  // namespace

std::vector<Address> read_array(const Reader& reader, Address array) {
    const int64_t entries = reader.layout[Field::ompi_array_entries];
    const Copy header = reader.target.read(array, entries + 8);
    const int64_t size = header.i32(entries + ompi::array_size);
    if (size < 0 || size > most_items)
        throw Damage{"a table of Open MPI's has an impossible size", array};
    std::vector<Address> addresses;
    if (size > 0) {
        const Copy table = reader.target.read(header.pointer(entries), 8 * size);
        for (int64_t i = 0; i < size; ++i)
            addresses.push_back(table.pointer(8 * i));
    }
    return addresses;
}

std::string name_of_component(const Target& target, Address component) {
    return target.read(component + ompi::component_name, ompi::name_capacity).text(0, ompi::name_capacity);
}

// Each item must point back at the one before it, which also rules out loops.
void walk_list(const Record& list, const std::function<Record(Address)>& visit) {
    const Address sentinel = list.address() + ompi::list::sentinel;
    Address previous = sentinel;
    int64_t count = 0;
    for (Address next = list.pointer(ompi::list::first); next != sentinel; ++count) {
        const Record item = visit(next);
        if (item.pointer(ompi::item::previous) != previous || count == most_items)
            throw Damage{"a list of Open MPI's is torn", next};
        previous = std::exchange(next, item.pointer(ompi::item::next));
    }
}

void for_each_item(const Target& target, const Record& list, int64_t size,
                   const std::function<void(const Record&)>& visit) {
    std::optional<Copy> item;
    walk_list(list, [&](Address address) -> Record {
        visit(item.emplace(target.read(address, std::max(size, ompi::item::size))));
        return *item;
    });
}

// A chunk does not say how many items it has. All but the first have the same number.
FreeList::FreeList(const Reader& reader, Address list) {
    namespace shape = ompi::free_list;
    const int64_t base = reader.layout[Field::ompi_list_class];
    const int64_t chunks = reader.layout[Field::ompi_list_chunks];
    const Copy header = reader.target.read(list, chunks + ompi::list::size);
    const int64_t total = header.word(base + shape::allocated);
    const int64_t per_chunk = header.word(base + shape::per_chunk);
    const int64_t alignment = header.word(base + shape::alignment);
    const int64_t item_size = header.word(base + shape::item_size);
    std::vector<Address> starts;
    for_each_item(reader.target, header.part(chunks, ompi::list::size), 0,
                  [&](const Record& chunk) { starts.push_back(chunk.address() + shape::chunk_header); });
    if (starts.empty())
        return;
    const int64_t in_first = total - per_chunk * (std::ssize(starts) - 1);
    if (total > most_items || per_chunk < 1 || per_chunk > most_items || in_first < 1 ||
        !std::has_single_bit(static_cast<uint64_t>(alignment)) || alignment > 4096 || item_size < ompi::item::size ||
        item_size > 1 << 16)
        throw Damage{"a free list of Open MPI's has impossible sizes", list};

    const auto aligned = [&](int64_t value) { return (value + alignment - 1) & -alignment; };
    const int64_t stride = aligned(item_size);
    for (const Address start : starts) {
        const int64_t count = chunks_.empty() ? in_first : per_chunk;
        const Copy& chunk =
            chunks_.emplace_back(reader.target.read(Address() + aligned(start - Address()), count * stride));
        for (int64_t i = 0; i < count; ++i)
            if (items_.emplace_back(chunk.part(i * stride, stride)).pointer(0) != header.pointer(base))
                throw Damage{"a free list of Open MPI's holds another kind of object", items_.back().address()};
    }
}

bool FreeList::contains(Address address) const {
    return std::ranges::any_of(chunks_, [&](const Copy& chunk) {
        return static_cast<uint64_t>(address - chunk.address()) < chunk.bytes().size();
    });
}

}  // namespace mqdump::dll::openmpi
