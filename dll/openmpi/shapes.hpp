// The shapes that Open MPI 4.1 and 5.0 share, for the plug-in and the probe. Offsets are for 64 bits. A build with
// --enable-debug has others, and then nothing is learned.
#pragma once

#include <cstdint>

namespace mqdump::ompi {

/// Only Open MPI has this variable: a copy of the mca_base_component_t of the PML that it has chosen.
constexpr const char* selected_pml = "mca_pml_base_selected_component";
constexpr int64_t component_name = 84;

constexpr int32_t any = -1;  ///< source or tag
constexpr int64_t name_capacity = 64;

/// ompi_mpi_state_t.
enum State : int32_t { not_initialized, initializing, running, finalizing, past_callbacks, finalized };

/// Every object starts with a pointer to its opal_class_t.
namespace object_class {
constexpr int64_t name = 0;
constexpr int64_t size = 56;
}  // namespace object_class

/// opal_list_item_t.
namespace item {
constexpr int64_t next = 16;
constexpr int64_t previous = 24;
constexpr int64_t size = 40;
}  // namespace item

/// opal_list_t, which is a ring through an item of its own.
namespace list {
constexpr int64_t sentinel = 16;
constexpr int64_t first = sentinel + item::next;
constexpr int64_t size = 64;
}  // namespace list

/// opal_free_list_t, counted from fl_frag_class.
namespace free_list {
constexpr int64_t allocated = -56;
constexpr int64_t per_chunk = -48;
constexpr int64_t item_size = -32;
constexpr int64_t alignment = -24;
constexpr int64_t chunk_header = 56;
}  // namespace free_list

/// opal_pointer_array_t.size, counted from its entries.
constexpr int64_t array_size = -24;

/// ompi_communicator_t, counted from its index.
namespace comm {
constexpr int64_t rank = 4;
constexpr int64_t flags = 8;
constexpr int64_t assertions = 12;

constexpr uint32_t is_inter = 1 << 0;
constexpr uint32_t has_name = 1 << 1;
constexpr uint32_t allows_overtaking = 1 << 3;  ///< an assertion

// In the table of all.
constexpr int64_t world_index = 0;
constexpr int64_t self_index = 1;
constexpr int64_t null_index = 2;
constexpr uint64_t reserved = 1;  ///< an entry, while the members of a new one agree on its number
}  // namespace comm

/// ompi_group_t.
namespace group {
constexpr int64_t count = 16;
constexpr int64_t members = 32;
}  // namespace group

/// An ompi_proc_t's job and rank.
constexpr int64_t process_name = item::size;

/// ompi_request_t, counted from req_complete.
namespace request {
constexpr int64_t source = -24;
constexpr int64_t tag = -20;
constexpr int64_t is_cancelled = -12;
constexpr int64_t bytes = -8;
constexpr int64_t state = 8;
constexpr int64_t is_persistent = 12;

constexpr uint64_t completed = 1;
enum State : int32_t { invalid, inactive, active };
}  // namespace request

/// mca_pml_base_request_t.
namespace pml_request {
// Counted from req_comm.
constexpr int64_t is_done = -16;  ///< a buffered send is complete for the program before that
constexpr int64_t type = -8;
constexpr int64_t datatype = 8;
// Counted from req_addr.
constexpr int64_t count = 8;
constexpr int64_t peer = 16;
constexpr int64_t tag = 20;
constexpr int64_t sequence = 32;

enum Type : int32_t { send = 1, receive, iprobe, probe, improbe, mprobe };
enum Mode : int32_t { synchronous, buffered = 2, standard = 4 };
}  // namespace pml_request

/// mca_pml_ob1_comm_proc_t, counted from its receives.
namespace ob1_peer {
constexpr int64_t sequences = -16;  ///< how many messages have come from it, and gone to it
constexpr int64_t out_of_order = -8;
constexpr int64_t unexpected = list::size;
}  // namespace ob1_peer

/// mca_pml_ob1_match_hdr_t, and the rendezvous header that starts with it.
namespace ob1_header {
constexpr int64_t source = 4;
constexpr int64_t tag = 8;
constexpr int64_t eager_size = 14;
constexpr int64_t bytes = 16;
constexpr int64_t sender_request = 24;

enum Type : uint8_t { eager = 65, rendezvous, remote_get };
}  // namespace ob1_header

/// ompi_osc_base_module_t, the table of functions with which every window's module starts.
namespace osc {
constexpr int64_t signed_part = 40;
/// The distance between two of them, which tells one component from another wherever it is loaded.
template <class Module>
int64_t signature_of(const Module& module) {
    return module.pointer(32) - module.pointer(24);
}

/// ompi_osc_rdma_sync_t.type, counted from its group, which it keeps after the epoch.
constexpr int64_t sync_type = -8;
constexpr int32_t started = 3;
}  // namespace osc

/// How the ucx PML packs an envelope into a ucp_tag_t.
namespace ucx_tag {
constexpr int source_shift = 20;
constexpr int tag_shift = 40;
constexpr uint64_t field = (1 << 20) - 1;
}  // namespace ucx_tag

}  // namespace mqdump::ompi
