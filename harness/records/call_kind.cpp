#include "records/call_kind.hpp"

#include <cctype>
#include <map>

namespace mqdump {

CallKind kind_of(std::string_view name) {
    using enum CallKind;
    static const auto kinds = [] {
        std::map<std::string_view, CallKind> all;
        const auto add = [&](CallKind kind, std::initializer_list<std::string_view> names) {
            for (const std::string_view each : names)
                all[each] = kind;
        };
        add(receive, {"Recv"});
        add(send, {"Send", "Ssend", "Rsend"});
        add(send_receive, {"Sendrecv", "Sendrecv_replace"});
        add(probe, {"Probe", "Mprobe"});
        add(wait_all, {"Wait", "Waitall"});
        add(wait_any, {"Waitany", "Waitsome"});
        add(poll, {"Test", "Testall", "Testany", "Testsome", "Iprobe", "Improbe", "Request_get_status", "Parrived",
                   "Win_test"});
        add(synchronizing, {"Barrier",
                            "Allreduce",
                            "Allgather",
                            "Alltoall",
                            "Reduce_scatter_block",
                            "Comm_dup",
                            "Comm_dup_with_info",
                            "Comm_split",
                            "Comm_split_type",
                            "Comm_create",
                            "Cart_create",
                            "Cart_sub",
                            "Graph_create",
                            "Dist_graph_create",
                            "Dist_graph_create_adjacent",
                            "Intercomm_merge",
                            "Win_create",
                            "Win_allocate",
                            "Win_allocate_shared",
                            "Win_create_dynamic"});
        add(epoch, {"Win_fence", "Win_free"});
        add(rooted, {"Bcast", "Reduce", "Gather", "Gatherv", "Scatter", "Scatterv", "Scan", "Exscan", "Allgatherv",
                     "Alltoallv", "Alltoallw", "Reduce_scatter"});
        add(neighbours, {"Neighbor_allgather", "Neighbor_allgatherv", "Neighbor_alltoall", "Neighbor_alltoallv",
                         "Neighbor_alltoallw"});
        add(detach, {"Buffer_detach"});
        add(composite, {"File_open",
                        "File_close",
                        "File_set_view",
                        "File_set_size",
                        "File_preallocate",
                        "File_set_info",
                        "File_set_atomicity",
                        "File_sync",
                        "File_seek_shared",
                        "File_read_all",
                        "File_write_all",
                        "File_read_at_all",
                        "File_write_at_all",
                        "File_read_all_begin",
                        "File_write_all_begin",
                        "File_read_at_all_begin",
                        "File_write_at_all_begin",
                        "File_read_ordered",
                        "File_write_ordered",
                        "File_read_ordered_begin",
                        "File_write_ordered_begin"});
        add(lock, {"Win_lock", "Win_lock_all", "Win_unlock", "Win_unlock_all", "Win_flush", "Win_flush_all",
                   "Win_flush_local", "Win_flush_local_all"});
        add(access, {"Win_start", "Win_complete"});
        add(exposure, {"Win_wait"});
        add(init, {"Init", "Init_thread"});
        add(finalize, {"Finalize", "Session_finalize"});
        return all;
    }();
    const auto found = name.starts_with("MPI_") ? kinds.find(name.substr(4)) : kinds.end();
    return found == kinds.end() ? other : found->second;
}

bool has_root(const Call& call) {
    return call.name == "MPI_Bcast" || call.name == "MPI_Reduce" || call.name.starts_with("MPI_Gather") ||
           call.name.starts_with("MPI_Scatter");
}

bool has_counts_by_peer(std::string_view name) {
    return name.starts_with("MPI_Neighbor_") || name == "MPI_Alltoallv" || name == "MPI_Alltoallw" ||
           name == "MPI_Allgatherv" || name == "MPI_Scatterv" || name == "MPI_Reduce_scatter";
}

std::string without_immediate_prefix(std::string_view name) {
    std::string blocking(name);
    if (name.starts_with("MPI_I") && name.size() > 5)
        blocking.replace(4, 2, 1, static_cast<char>(std::toupper(name[5])));
    return blocking;
}

bool starts_collective(std::string_view name) {
    const std::string blocking =
        name.ends_with("_init") ? std::string(name.substr(0, name.rfind('_'))) : without_immediate_prefix(name);
    return name == "MPI_Comm_idup" ||
           (blocking != name && (is_collective(kind_of(blocking)) || kind_of(blocking) == CallKind::neighbours));
}

}  // namespace mqdump
