// What the experiments on Open MPI share. Its objects describe themselves: each points to its class, which has the
// name and the size of its type.
#pragma once

#include "learn/probe/probe.hpp"
#include "openmpi/shapes.hpp"

namespace mqdump::probe {

/// Null if the library does not export it.
inline Address variable(const char* name) {
    return address_of(dlsym(mpi_library, name));
}

inline bool is_text(Address text, const std::string& expected) {
    return Blob(text, std::ssize(expected) + 1).has_text(0, {expected.c_str(), expected.size() + 1});
}

inline bool is_a(const char* type, Address object) {
    return is_text(read_pointer(read_pointer(object) + ompi::object_class::name), type);
}

inline Blob read_object(Address object) {
    constexpr uint64_t largest = 4096;
    const uint64_t size = Blob(read_pointer(object) + ompi::object_class::size, 8).u64(0);
    return {object, static_cast<int64_t>(std::min(size, largest))};
}

/// The lists that are members of an object.
inline Offsets find_lists(const Blob& object) {
    return find_offset({8, object.size()}, 8, [&](int64_t at) { return is_a("opal_list_t", object.address() + at); });
}

inline bool has_selected(const char* pml) {
    return is_text(variable(ompi::selected_pml) + ompi::component_name, pml);
}

class OpenMpiProbe : public Probe {
public:
    using Probe::Probe;

    Sample sample(const Message& message, Word request) const override {
        return {message, request, 0, read_object(Address(request))};
    }
    void set_root_at(Field field, const char* name) {
        set_root(field, variable(name) ? std::optional(variable(name)) : std::nullopt);
    }
};

// These run on every rank.
void learn_ob1(OpenMpiProbe& probe);
void learn_ucx_pml(OpenMpiProbe& probe);
void learn_one_sided(OpenMpiProbe& probe);
/// It leaves collectives open that no other rank joins, and so comes last.
void learn_compound_requests(OpenMpiProbe& probe);

}  // namespace mqdump::probe
