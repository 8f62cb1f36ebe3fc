// x86-64 under the System V ABI. processor.hpp includes this, and says what each name means.
#pragma once

#include <algorithm>
#include <cstring>

#include <elf.h>
#include <sys/syscall.h>

#include "arch/processor.hpp"

namespace mqdump::processor {

constexpr int elf_machine = EM_X86_64;
constexpr int64_t vdso_size = 0x2000;

constexpr int stack_pointer = 7;
constexpr int frame_pointer = 6;
constexpr int program_counter = 16;
constexpr std::optional<size_t> link_register;
inline constexpr std::array callee_saved = {3, 6, 12, 13, 14, 15};
inline constexpr std::array callee_saved_names = {"rbx", "rbp", "r12", "r13", "r14", "r15"};
constexpr size_t argument_registers = 6;
// r10 holds the frame's address while a function realigns its stack.
inline constexpr PerfRegister perf_registers[] = {
    {1, 3},  {6, frame_pointer}, {7, stack_pointer}, {8, program_counter}, {18, 10}, {20, 12}, {21, 13}, {22, 14},
    {23, 15}};
inline constexpr std::array perf_arguments = {5, 4, 3};

constexpr SignalFrame signal_frame{.details = 304, .saved_mask = 296};

inline constexpr std::array<long, 3> own_restarting_calls = {SYS_pause, SYS_poll, SYS_select};

inline Registers from_kernel(const user_regs_struct& registers) {
    const user_regs_struct& r = registers;
    return {Address(r.rip),
            {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14,
             r.r15, r.rip}};
}

inline bool mark_for_restart(pid_t /*thread*/, user_regs_struct& registers) {
    constexpr long restart_unless_handled = 514;  // the kernel's ERESTARTNOHAND
    if (!is_cut_short(static_cast<long>(registers.orig_rax), registers.rax, registers.rsi))
        return false;
    registers.rax = static_cast<unsigned long>(-restart_unless_handled);
    return true;
}

inline Address without_signature(uint64_t code_pointer) {
    return Address(code_pointer);
}

// Both have unwind tables here.
inline std::optional<Registers> step_over_stub(Target& /*memory*/, const Registers& /*frame*/) {
    return std::nullopt;
}

/// Follows `jmp *slot(%rip)` in a stub of the procedure linkage table; any other code is its own target.
inline Address through_stub(Target& memory, Address code) {
    auto bytes = memory.read_value<std::array<uint8_t, 16>>(code);
    if (!bytes)
        return code;
    int64_t at = std::memcmp(bytes->data(), "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;  // endbr64
    at += (*bytes)[static_cast<size_t>(at)] == 0xf2 ? 1 : 0;                      // bnd
    if (std::memcmp(bytes->data() + at, "\xff\x25", 2) != 0)
        return code;
    const Address slot = code + at + 6 + memory.read_value<int32_t>(code + at + 2).value_or(0);
    return Address(memory.read_value<uint64_t>(slot).value_or(0));
}

inline Address callee_of(Target& memory, Address return_address) {
    const auto opcode = memory.read_value<std::array<uint8_t, 2>>(return_address - 6);
    const auto distance = memory.read_value<int32_t>(return_address - 4);
    if (!opcode || !distance)
        return {};
    if ((*opcode)[1] == 0xe8)  // call function
        return through_stub(memory, return_address + *distance);
    if ((*opcode)[0] == 0xff && (*opcode)[1] == 0x15)  // call *slot(%rip)
        return Address(memory.read_value<uint64_t>(return_address + *distance).value_or(0));
    return {};
}

// The opcode is 0xff, with 2 in the reg field of the ModRM byte after it. Up to five bytes of operand follow.
inline bool follows_indirect_call(Target& memory, Address return_address) {
    const auto bytes = memory.read_value<std::array<uint8_t, 7>>(return_address - 7);
    return bytes && std::adjacent_find(bytes->begin(), bytes->end(), [](uint8_t opcode, uint8_t modrm) {
                        return opcode == 0xff && (modrm >> 3 & 7) == 2;
                    }) != bytes->end();
}

inline bool follows_system_call(Target& memory, Address pc) {
    return memory.read_value<std::array<uint8_t, 2>>(pc - 2) == std::array<uint8_t, 2>{0x0f, 0x05};
}

// A test of %eax, a conditional jump, and on one of its two ways `movl $value, offset(%rsp or %rbp)`.
inline Address variable_set_on_failure(Target& memory, const Registers& frame, int32_t value) {
    const auto byte = [&](Address at) { return memory.read_value<uint8_t>(at).value_or(0); };
    const auto operand = [&](Address at, int64_t size) -> int64_t {
        return size == 0 ? 0 : size == 1 ? static_cast<int8_t>(byte(at)) : memory.read_value<int32_t>(at).value_or(0);
    };
    const Address jump = frame.pc + (byte(frame.pc) == 0x83 ? 3 : 2);  // cmp, or test or inc
    const bool is_near = byte(jump) == 0x0f && byte(jump + 1) >> 4 == 8;
    if (!is_near && byte(jump) >> 4 != 7)
        return {};
    const Address next = jump + (is_near ? 6 : 2);
    for (const Address store : {next, next + (is_near ? operand(jump + 2, 4) : operand(jump + 1, 1))}) {
        const int mode = byte(store + 1) >> 6;
        const bool from_sp = (byte(store + 1) & 0x3f) == 4 && byte(store + 2) == 0x24;
        const bool from_bp = (byte(store + 1) & 0x3f) == 5 && mode != 0;
        const Address offset = store + (from_sp ? 3 : 2);
        const int64_t size = mode == 2 ? 4 : mode;
        const auto base = frame.general[from_sp ? stack_pointer : frame_pointer];
        if (byte(store) == 0xc7 && mode != 3 && (from_sp || from_bp) && base && operand(offset + size, 4) == value)
            return Address(*base) + operand(offset, size);
    }
    return {};
}

}  // namespace mqdump::processor
