// The processor that mqdump is built for, which is also that of every live process and core that it reads.
//
// Each processor has one header that defines the functions declared here, and these constants:
//
//   elf_machine               e_machine in its ELF headers
//   vdso_size                 how much of the kernel's vDSO to read, since a core gives only its start
//   stack_pointer, frame_pointer, program_counter    DWARF register numbers
//   link_register             the DWARF number of the one in which a call leaves its return address, if there is one
//   callee_saved              the DWARF numbers of the registers that a call preserves
//   callee_saved_names        gdb's names for them
//   argument_registers        how many integer arguments a call passes in registers
//   perf_registers            those that unwinding needs from a perf sample, in the order of their bits
//   perf_arguments            the bits of those that hold a call's first three arguments
//   signal_frame              from a trampoline's stack pointer to the siginfo_t, and to the mask that it restores
//   own_restarting_calls      the system calls that resume unchanged after a stop, and that not all processors have
//
// It is all in headers because the probe links no library of ours.
#pragma once

#include <array>
#include <cerrno>
#include <cstdint>
#include <optional>

#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/user.h>

#include "base/target.hpp"

namespace mqdump {

/// The registers of one stack frame. Unwinding recovers only some.
struct Registers {
    Address pc;
    std::array<std::optional<uint64_t>, 32> general;  ///< by DWARF number
    /// `pc` is no return address. That is so in a signal's trampoline, and in the frame that the signal interrupted.
    bool is_exact = false;
    uint32_t omitted = 0;  ///< how many of its callers are left out, in the middle of a very deep stack

    Address sp() const;
};

struct SystemCall {
    long number;
    std::array<uint64_t, 6> arguments;
};

namespace processor {

struct SignalFrame {
    int64_t details;
    int64_t saved_mask;
};

struct PerfRegister {
    int bit;     ///< in perf_event_attr::sample_regs_user; <asm/perf_regs.h> lists them
    int number;  ///< in DWARF
};

/// From the form in which ptrace and core files give them.
inline Registers from_kernel(const user_regs_struct& registers);

/// Whether a system call has failed before it did anything, or has come back early and can be repeated.
inline bool is_cut_short(long call, uint64_t result, uint64_t second_argument) {
    // After close fails, the descriptor is gone all the same.
    return (call >= 0 && call != SYS_close && static_cast<long>(result) == -EINTR) ||
           (call == SYS_getrandom && result < second_argument);
}

/// If our ptrace stop has cut this thread's system call short, changes the registers so that it is made again, and
/// returns true.
inline bool mark_for_restart(pid_t thread, user_regs_struct& registers);

/// A return address that has been saved may carry a pointer authentication code in its upper bits.
inline Address without_signature(uint64_t code_pointer);

/// The next frame, if `frame` is in code that the linker or the kernel has made without an unwind table: a stub of the
/// procedure linkage table, or a signal's trampoline. Only after a trampoline is the next frame exact.
inline std::optional<Registers> step_over_stub(Target& memory, const Registers& frame);

/// The function that the instruction before `return_address` called; null unless the instruction names it. The function
/// may have left the stack by a tail call.
inline Address callee_of(Target& memory, Address return_address);

/// Whether the bytes before `return_address` can be a call through a register or a pointer.
inline bool follows_indirect_call(Target& memory, Address return_address);

/// Whether a thread at `pc` is in a system call, or has just left one.
inline bool follows_system_call(Target& memory, Address pc);

/// For code such as `if (call() < 0) variable = value`, where `frame` is in that call: the address of the variable.
/// Null if the code is not of that form, or the variable is not on the stack.
inline Address variable_set_on_failure(Target& memory, const Registers& frame, int32_t value);

}  // namespace processor
}  // namespace mqdump

#if defined(__x86_64__)
#include "arch/x86_64.hpp"
#elif defined(__aarch64__)
#include "arch/aarch64.hpp"
#else
#error "mqdump has no description of this processor"
#endif

inline mqdump::Address mqdump::Registers::sp() const {
    return Address(general[processor::stack_pointer].value_or(0));
}
