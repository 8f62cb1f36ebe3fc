#include "abi/library.hpp"

#include "mpich/queues.hpp"
#include "openmpi/queues.hpp"
#include "target/layout_from_types.hpp"
#include "transports/transports.hpp"

namespace mqdump::dll {
namespace {

bool has_types(const Target& target) {
    // Debuggers that load debug information lazily read a file's types once one of its functions is named.
    for (const char* function :
         {"MPID_Init", "MPID_Irecv", "MPIR_Comm_create", "MPIDI_Self_init", "MPII_CommL_remember"})
        target.function(function);
    // Types do not tell that libmpi_abi has other constants, so it is always learned.
    return target.type("MPIR_Request") != nullptr && !target.function("ABI_init_builtins");
}

}  // namespace

int check_image(mqs_image* image, const mqs_image_callbacks& calls) {
    const auto has = [&](const char* name) { return find_function(image, calls, name).has_value(); };
    // A static link keeps only the functions that the program calls.
    return has("PMPI_Init") || has("PMPI_Init_thread") || has(anchor_function) ? int{mqs_ok} : int{mqdump_not_mpi};
}

Library::Library(const Target& target, const LayoutChoice& choice)
    : anchor_(target.function(anchor_function).value_or(Address())), pml_(openmpi::selected_pml(target)) {
    if (pml_) {
        identity_ = identify(target);
        // Open MPI loads UCX to see whether it is of use, and may keep it for other purposes.
        if (pml_ != "ucx")
            identity_.ucx = 0;
        layout_ = learned_layout(identity_, choice);
        from_file_ = openmpi::describes_objects(layout_);
        return;
    }
    if (!choice.ignore_types && has_types(target))
        layout_ = layout_from_types(target, anchor_);
    if (describes_objects(layout_)) {
        guesses_ = check_guesses(Reader(target, layout_, anchor_));
        from_types_ = guesses_ != Guesses::refuted;
    }
    try {
        identity_ = identify(target);
    } catch (const Damage&) {
        if (!from_types_)
            throw;
    }

    Layout learned = learned_layout(identity_, choice);
    from_file_ = describes_objects(learned);
    if (from_types_) {
        layout_.fill_from(learned);
        return;
    }
    // --enable-debuginfo without -g describes its own lists and little else.
    for (const FieldInfo& info : all_fields)
        if (info.part == info_of(Field::shadow_send).part)
            learned.set(info.field, layout_.find(info.field));
    layout_ = learned;
}

bool Library::still_fits(const Target& target) {
    if (guesses_ == Guesses::too_early)
        guesses_ = check_guesses(Reader(target, layout_, anchor_));
    return (!from_types_ || guesses_ != Guesses::refuted) && (!pml_ || pml_ == openmpi::selected_pml(target));
}

std::unique_ptr<View> Library::read(const Target& target) const {
    const Reader reader(target, layout_, anchor_);
    if (pml_)
        return std::make_unique<openmpi::Queues>(reader);
    return std::make_unique<Queues>(reader, transport_steps());
}

}  // namespace mqdump::dll
