// The C ABI. No exception passes this file.

#include <new>

#include "abi/debugger.hpp"
#include "abi/library.hpp"
#include "abi/listing.hpp"
#include "transports/transports.hpp"

using namespace mqdump;
using namespace mqdump::dll;

// Addresses differ between the processes of one image, so the image holds nothing but the way to ask for them.
struct mqs_image_info {
    mqs_image_callbacks calls;
};

struct mqs_process_info {
    mqs_process_callbacks calls;
    LayoutChoice choice{};
    std::optional<Target> target{};
    std::optional<Library> library{};
    std::unique_ptr<View> queues{};
    std::optional<Listing> listing{};
    std::string layout_text{};
};

namespace {

template <class Call>
int guarded(Call call) noexcept {
    try {
        return call();
    } catch (const Refusal& refusal) {
        return refusal.code;
    } catch (const Damage& damage) {
        return damage.unreadable ? mqdump_unreadable : mqdump_damaged;
    } catch (const std::bad_alloc&) {
        return mqdump_out_of_memory;
    } catch (const BadLayoutFile&) {
        return mqdump_bad_layout;
    } catch (const MissingField&) {
        return mqdump_bad_layout;
    } catch (...) {
        return mqdump_damaged;
    }
}

// Hosts may carry on after a call has failed, so nothing is assumed to have been set up.
template <class Pointer>
auto& required(Pointer&& pointer) {
    if (!pointer)
        throw Refusal{mqdump_out_of_order};
    return *pointer;
}

mqs_image_info& info_of(mqs_image* image) {
    return required(required(debugger.mqs_get_image_info_fp)(image));
}

mqs_process_info& info_of(mqs_process* process) {
    return required(required(debugger.mqs_get_process_info_fp)(process));
}

/// Looks again until there is a layout: the program may load MPI late, and the user may learn one meanwhile.
const Library& library_of(mqs_process* process) {
    mqs_process_info& info = info_of(process);
    if (info.library && info.library->has_layout() && info.library->still_fits(required(info.target)))
        return *info.library;
    mqs_image* image = info.calls.mqs_get_image_fp(process);
    const mqs_image_callbacks& image_calls = info_of(image).calls;
    if (const int code = check_image(image, image_calls); code != mqs_ok)
        throw Refusal{code};
    return info.library.emplace(info.target.emplace(process, info.calls, image_calls), info.choice);
}

const Library& usable_library_of(mqs_process* process) {
    const Library& library = library_of(process);
    if (!library.has_layout())
        throw Refusal{mqdump_no_layout};
    return library;
}

Listing& listing_of(mqs_process* process) {
    return required(info_of(process).listing);
}

int with_message(int code, char** message) {
    if (message != nullptr)
        *message = code == mqs_ok ? nullptr : mqs_dll_error_string(code);
    return code;
}

/// Hosts use these as printf formats, so none holds a percent sign.
const char* explanation(int code) {
    switch (code) {
    case mqs_ok:
        return "no error";
    case mqs_no_information:
        return "this queue cannot be seen in full with this MPI library";
    case mqs_end_of_list:
        return "end of list";
    case mqdump_out_of_memory:
        return "the debugger's allocator is out of memory";
    case mqdump_out_of_order:
        return "the debugger called the plug-in before setting it up";
    case mqdump_not_mpi:
        return "no MPI library is loaded";
    case mqdump_only_sessions:
        return "Open MPI's queues can be read only between MPI_Init and MPI_Finalize, and this process has only "
               "sessions";
    case mqdump_no_layout:
        return "this MPI library has no debug information and its layout has not been learned; run 'mqdump learn PID' "
               "for "
               "one rank, or 'mqdump learn --library PATH', and try again";
    case mqdump_bad_layout:
        return "the layout does not fit this MPI library; run 'mqdump learn' again";
    case mqdump_not_initialized:
        return "MPI_Init has not finished; try again once it has";
    case mqdump_finalized:
        return "MPI_Finalize has released the queues";
    case mqdump_unreadable:
        return "the MPI library's memory cannot be read";
    case mqdump_damaged:
        return "the MPI library's structures are damaged or were caught in mid-change, so the queues may be incomplete";
    default:
        return "unknown error";
    }
}

}  // namespace

char* mqs_version_string(void) {
    return const_cast<char*>("mqdump " MQDUMP_VERSION " message queue plug-in for MPICH and Open MPI");
}

int mqs_version_compatibility(void) {
    return MQS_INTERFACE_COMPATIBILITY;
}

int mqs_dll_taddr_width(void) {
    return sizeof(mqs_taddr_t);
}

void mqs_setup_basic_callbacks(const mqs_basic_callbacks* callbacks) {
    debugger = *callbacks;
}

char* mqs_dll_error_string(int code) {
    return const_cast<char*>(explanation(code));
}

int mqs_setup_image(mqs_image* image, const mqs_image_callbacks* callbacks) {
    return guarded([&] {
        required(debugger.mqs_put_image_info_fp)(image, new mqs_image_info{*callbacks});
        return mqs_ok;
    });
}

int mqs_image_has_queues(mqs_image* image, char** message) {
    return with_message(guarded([&] { return check_image(image, info_of(image).calls); }), message);
}

void mqs_destroy_image_info(mqs_image_info* info) {
    delete info;
}

int mqs_setup_process(mqs_process* process, const mqs_process_callbacks* callbacks) {
    return guarded([&] {
        required(debugger.mqs_put_process_info_fp)(process, new mqs_process_info{*callbacks});
        return mqs_ok;
    });
}

// A process that has not reached MPI_Init has queues all the same: hosts ask once, and refresh many times.
int mqs_process_has_queues(mqs_process* process, char** message) {
    return with_message(guarded([&] {
                            usable_library_of(process);
                            return mqs_ok;
                        }),
                        message);
}

void mqs_destroy_process_info(mqs_process_info* info) {
    delete info;
}

int mqs_update_communicator_list(mqs_process* process) {
    return guarded([&] {
        mqs_process_info& info = info_of(process);
        info.listing.reset();
        info.queues.reset();
        const Library& library = usable_library_of(process);
        info.queues = library.read(required(info.target));
        info.queues->complete_from_record(*info.target);
        info.listing.emplace(info.queues->view());
        return mqs_ok;
    });
}

int mqs_setup_communicator_iterator(mqs_process* process) {
    return guarded([&] {
        listing_of(process).rewind();
        return mqs_ok;
    });
}

int mqs_get_communicator(mqs_process* process, mqs_communicator* communicator) {
    return guarded([&] { return listing_of(process).get_communicator(*communicator); });
}

int mqs_get_comm_group(mqs_process* process, int* world_ranks) {
    return guarded([&] { return listing_of(process).get_group(world_ranks); });
}

int mqs_next_communicator(mqs_process* process) {
    return guarded([&] { return listing_of(process).next_communicator(); });
}

int mqs_setup_operation_iterator(mqs_process* process, int queue) {
    return guarded([&] { return listing_of(process).start_operations(queue); });
}

int mqs_next_operation(mqs_process* process, mqs_pending_operation* operation) {
    return guarded([&] { return listing_of(process).next_operation(*operation); });
}

int mqdump_extension_version(void) {
    return MQDUMP_EXTENSION_VERSION;
}

int mqdump_use_layout(mqs_process* process, const char* text, mqdump_types_choice types) {
    return guarded([&] {
        mqs_process_info& info = info_of(process);
        info.choice = {text, types == mqdump_ignore_types};
        info.library.reset();
        return mqs_ok;
    });
}

int mqdump_get_library(mqs_process* process, mqdump_library* library) {
    return guarded([&] {
        const Library& found = library_of(process);
        LayoutFile file;
        file.set_identity(found.identity().mpi, found.identity().ucx);
        found.layout().store_in(file);
        const std::string& text = info_of(process).layout_text = file.text();
        *library = {text.c_str(), found.identity().mpi, found.identity().ucx, found.from_types(), found.from_file()};
        return mqs_ok;
    });
}

int mqdump_get_last_inbox(mqs_process* process, uint8_t* inbox) {
    return guarded([&] {
        const Library& library = usable_library_of(process);
        *inbox = last_shm_inbox(Reader(required(info_of(process).target), library.layout(), library.anchor()));
        return mqs_ok;
    });
}

int mqdump_get_view(mqs_process* process, mqdump_view* view) {
    return guarded([&] {
        *view = required(info_of(process).queues).view();
        return mqs_ok;
    });
}
