// AArch64 under AAPCS64. processor.hpp includes this, and says what each name means.
#pragma once

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <fstream>

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

#include "arch/processor.hpp"

namespace mqdump::processor {

constexpr int elf_machine = EM_AARCH64;
constexpr int64_t vdso_size = 0x2000;

constexpr int stack_pointer = 31;
constexpr int frame_pointer = 29;
constexpr int program_counter = 32;
constexpr std::optional<size_t> link_register = 30;
inline constexpr std::array callee_saved = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29};
inline constexpr std::array callee_saved_names = {"x19", "x20", "x21", "x22", "x23", "x24",
                                                  "x25", "x26", "x27", "x28", "x29"};
constexpr size_t argument_registers = 8;
inline constexpr PerfRegister perf_registers[] = {{19, 19}, {20, 20}, {21, 21}, {22, 22}, {23, 23}, {24, 24}, {25, 25},
                                                  {26, 26}, {27, 27}, {28, 28}, {29, 29}, {30, 30}, {31, 31}, {32, 32}};
inline constexpr std::array perf_arguments = {0, 1, 2};

// The kernel's rt_sigframe is a siginfo_t and then a ucontext_t.
constexpr SignalFrame signal_frame{.details = 0, .saved_mask = sizeof(siginfo_t) + offsetof(ucontext_t, uc_sigmask)};

inline constexpr std::array<long, 0> own_restarting_calls = {};

/// An instruction, or 0 if it cannot be read. That is the permanently undefined one.
struct Instruction {
    static constexpr uint32_t svc = 0xd4000001;

    uint32_t bits;

    Instruction(Target& memory, Address at)
        : bits(at.value() % 4 == 0 ? memory.read_value<uint32_t>(at).value_or(0) : 0) {}

    bool is_bl() const { return bits >> 26 == 0x25; }
    /// Also the forms that authenticate the pointer, such as blraa.
    bool is_blr() const { return (bits & 0xfefff000) == 0xd63f0000; }
    bool is_svc() const { return bits == svc; }

    int64_t field(int lowest, int width) const { return bits >> lowest & ((1U << width) - 1); }
    int64_t signed_field(int lowest, int width) const { return field(lowest, width) << (64 - width) >> (64 - width); }
};

/// A stub of the procedure linkage table: `[bti c]; adrp x16; ldr x17, [x16, #n]; add x16; [autia1716]; br x17`.
struct Stub {
    Address slot;
    Address end;

    static std::optional<Stub> at(Target& memory, Address code) {
        constexpr uint32_t bti_c = 0xd503245f, autia1716 = 0xd503219f, br_x17 = 0xd61f0220;
        const Address start = code + (Instruction(memory, code).bits == bti_c ? 4 : 0);
        const Instruction adrp(memory, start);
        if ((adrp.bits & 0x9f00001f) != 0x90000010)
            return std::nullopt;
        const Instruction ldr(memory, start + 4);
        const Address jump = start + (Instruction(memory, start + 12).bits == autia1716 ? 16 : 12);
        if ((ldr.bits & 0xffc003ff) != 0xf9400211 || Instruction(memory, jump).bits != br_x17)
            return std::nullopt;
        const int64_t pages = 4 * adrp.signed_field(5, 19) + adrp.field(29, 2);
        return Stub{Address(start.value() & ~uint64_t{0xfff}) + 4096 * pages + 8 * ldr.field(10, 12), jump + 4};
    }
};

inline Registers from_kernel(const user_regs_struct& registers) {
    Registers frame{Address(registers.pc), {}};
    std::ranges::copy(registers.regs, frame.general.begin());
    frame.general[stack_pointer] = registers.sp;
    return frame;
}

/// A call's result has replaced its first argument in x0. Only /proc shows the kernel's copy, and only for a thread
/// that has a call's number, which a stopped one has lost.
inline std::optional<uint64_t> first_argument(pid_t thread, int call) {
    const auto set_number = [&](int number) {
        iovec buffer{&number, sizeof number};
        ptrace(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL, &buffer);
    };
    set_number(call);
    int number = -1;
    uint64_t argument = 0;
    std::ifstream("/proc/" + std::to_string(thread) + "/syscall") >> number >> std::hex >> argument;
    set_number(-1);
    return number == call ? std::optional(argument) : std::nullopt;
}

inline bool mark_for_restart(pid_t thread, user_regs_struct& registers) {
    auto& x = registers.regs;
    const auto word = [&](uint64_t at) { return static_cast<uint64_t>(ptrace(PTRACE_PEEKDATA, thread, at, nullptr)); };
    const auto call = static_cast<int>(x[8]);
    // With a signal mask of its own, the call must fail if a handler runs before the restart.
    const bool has_mask = (call == SYS_epoll_pwait || call == SYS_epoll_pwait2) && x[4] != 0;
    if (has_mask || !is_cut_short(call, x[0], x[1]) ||
        static_cast<uint32_t>(word(registers.pc - 4)) != Instruction::svc)
        return false;
    // A thread that comes back from a signal's handler looks the same, but the kernel's copy is then not the call's.
    // The signal has left a frame record below the stack pointer.
    if (word(registers.sp - 16) == x[frame_pointer] && word(registers.sp - 8) == x[*link_register])
        return false;
    const auto argument = first_argument(thread, call);
    if (!argument)
        return false;
    x[0] = *argument;
    registers.pc -= 4;
    return true;
}

// Linux maps nothing above 48 bits unless it is asked to. A fixed mask also serves for a core from another machine.
inline Address without_signature(uint64_t code_pointer) {
    return Address(code_pointer & ((uint64_t{1} << 48) - 1));
}

inline std::optional<Registers> step_over_stub(Target& memory, const Registers& frame) {
    constexpr uint32_t load_rt_sigreturn = 0xd2801168;  // mov x8, #139
    const Address trampoline = frame.pc - (Instruction(memory, frame.pc).is_svc() ? 4 : 0);
    if (Instruction(memory, trampoline).bits == load_rt_sigreturn && Instruction(memory, trampoline + 4).is_svc()) {
        // mcontext_t has the registers in the order of user_regs_struct.
        constexpr int64_t saved = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs);
        return memory.read_value<user_regs_struct>(frame.sp() + saved).transform([](const user_regs_struct& each) {
            Registers interrupted = from_kernel(each);
            interrupted.is_exact = true;
            return interrupted;
        });
    }
    constexpr int64_t longest_stub = 24;
    const auto link = frame.general[*link_register];
    for (int64_t back = 0; link && back < longest_stub; back += 4)
        if (const auto stub = Stub::at(memory, frame.pc - back); stub && frame.pc < stub->end) {
            // The first entry, which calls the dynamic linker, begins by moving the stack pointer.
            constexpr uint32_t push_x16_x30 = 0xa9bf7bf0;
            if (Instruction(memory, frame.pc - back - 4).bits == push_x16_x30)
                break;
            Registers caller{without_signature(*link), frame.general};
            caller.general[*link_register].reset();
            return caller;
        }
    return std::nullopt;
}

inline Address callee_of(Target& memory, Address return_address) {
    const Instruction call(memory, return_address - 4);
    if (!call.is_bl())
        return {};
    const Address callee = return_address - 4 + 4 * call.signed_field(0, 26);
    const auto stub = Stub::at(memory, callee);
    return stub ? without_signature(memory.read_value<uint64_t>(stub->slot).value_or(0)) : callee;
}

inline bool follows_indirect_call(Target& memory, Address return_address) {
    return Instruction(memory, return_address - 4).is_blr();
}

// Before a thread stops or dumps core, the kernel moves it back to a call that it is going to restart.
inline bool follows_system_call(Target& memory, Address pc) {
    return Instruction(memory, pc - 4).is_svc() || Instruction(memory, pc).is_svc();
}

// No such code is recognised, so a Python that exits is never said to have an uncaught exception.
inline Address variable_set_on_failure(Target& /*memory*/, const Registers& /*frame*/, int32_t /*value*/) {
    return {};
}

}  // namespace mqdump::processor
