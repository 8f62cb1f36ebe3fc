// The containers of OPAL, Open MPI's lowest layer. All of these throw Damage.
#pragma once

#include <functional>

#include "openmpi/shapes.hpp"
#include "target/reader.hpp"

namespace mqdump::dll::openmpi {

/// The entries of an opal_pointer_array_t, null ones too.
std::vector<Address> read_array(const Reader& reader, Address array);

/// That of an mca_base_component_t.
std::string name_of_component(const Target& target, Address component);

/// Walks an opal_list_t. `visit` is given each item's address, and returns a record that starts there.
void walk_list(const Record& list, const std::function<Record(Address)>& visit);
/// The same, reading so much of each item.
void for_each_item(const Target& target, const Record& list, int64_t size,
                   const std::function<void(const Record&)>& visit);

/// Every item of an opal_free_list_t, whether it is in use or not.
class FreeList {
public:
    FreeList(const Reader& reader, Address list);

    const std::vector<Record>& items() const { return items_; }
    bool contains(Address address) const;

private:
    std::vector<Copy> chunks_;
    std::vector<Record> items_;
};

}  // namespace mqdump::dll::openmpi
