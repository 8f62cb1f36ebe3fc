#include "stack/call_sites.hpp"

#include <cstring>
#include <ranges>

#include "family/families.hpp"
#include "mqdump/mpich_abi.hpp"

namespace mqdump {
namespace {

constexpr int32_t most_requests = 1 << 24;

std::optional<uint64_t> value_at(Target& memory, const Registers& frame, int64_t place) {
    if (place >= 0)
        return frame.sp() ? memory.read_value<uint64_t>(frame.sp() + place) : std::nullopt;
    const auto number = static_cast<size_t>(CallSites::in_register(0) - place);
    return number < frame.general.size() ? frame.general[number] : std::nullopt;
}

/// Gives 0, which is no handle, for one that leads nowhere.
MpiHandle from_standard(Target& memory, MpiHandle handle) {
    return from_standard_handle(handle, [&](uint64_t object) { return memory.read_value<uint32_t>(Address(object)); })
        .value_or(0);
}

/// None unless every entry is a request or MPI_REQUEST_NULL.
std::optional<std::vector<MpiHandle>> read_requests(Target& memory, const Family::Handles& form, Address array,
                                                    int32_t count, bool are_standard) {
    if (count < 1 || count > most_requests)
        return std::nullopt;
    const size_t size = are_standard ? sizeof(MpiHandle) : form.size;
    std::vector<std::byte> bytes(static_cast<size_t>(count) * size);
    if (!memory.read(array, bytes))
        return std::nullopt;
    const MpiHandle null_request = form.null_request(memory);
    std::vector<MpiHandle> handles;
    for (size_t offset = 0; offset < bytes.size(); offset += size) {
        MpiHandle handle = 0;
        std::memcpy(&handle, &bytes[offset], size);
        if (are_standard)
            handle = from_standard(memory, handle);
        if (handle == null_request)
            continue;
        if (!form.is_request(handle))
            return std::nullopt;
        handles.push_back(handle);
    }
    return handles;
}

}  // namespace

std::optional<Arguments> read_arguments(Target& memory, const ArgumentWords& word, StandardHandles standard) {
    const Family::Handles& handles = family_of(memory).handles;
    const auto number = [&](std::string_view name) {
        const auto value = word(name);
        return value ? std::optional(static_cast<int32_t>(*value)) : std::nullopt;
    };
    const auto own_handle = [&](uint64_t value) {
        // The rest of the word is whatever was there before.
        return standard == StandardHandles::all ? from_standard(memory, value)
                                                : value & ~MpiHandle{0} >> 8 * (sizeof(MpiHandle) - handles.size);
    };
    Arguments arguments{.peer = number("peer"), .tag = number("tag"), .count = number("count")};
    for (const auto& [name, handle, is_valid] : {std::tuple("comm", &arguments.communicator, handles.is_communicator),
                                                 {"window", &arguments.window, handles.is_window},
                                                 {"group", &arguments.group, handles.is_group}})
        if (const auto value = word(name); value && !is_valid(handle->emplace(own_handle(*value))))
            return std::nullopt;
    if (const auto request = word("request"))
        arguments.requests = read_requests(memory, handles, Address(*request), 1, standard != StandardHandles::none);
    if (const auto array = word("requests"); array && arguments.count)
        arguments.requests =
            read_requests(memory, handles, Address(*array), *arguments.count, standard != StandardHandles::none);
    return arguments;
}

CallSites::CallSites(const LayoutFile& file, Address anchor) {
    if (file.find("objects.has_standard_abi"))
        standard_handles_ = StandardHandles::requests;
    for (const auto& [key, value] : file.numbers) {
        if (key.starts_with(polling_prefix)) {
            const Address start = anchor + std::strtoll(key.c_str() + polling_prefix.size(), nullptr, 10);
            polling_code_.emplace_back(start, start + value);
        }
        const size_t dot = key.rfind('.');
        if (!key.starts_with(call_prefix) || dot < call_prefix.size())
            continue;
        const std::string name = key.substr(call_prefix.size(), dot - call_prefix.size());
        if (sites_.empty() || sites_.back().name != name)
            sites_.push_back({.name = name});
        const std::string what = key.substr(dot + 1);
        if (what == "first")
            sites_.back().first = anchor + value;
        else if (what == "last")
            sites_.back().last = anchor + value;
        else
            sites_.back().places[what] = value;
    }
}

bool CallSites::is_polling_code(Address pc) const {
    return std::ranges::any_of(polling_code_,
                               [&](const auto& range) { return pc >= range.first && pc <= range.second; });
}

std::optional<CallSites::Recovered> CallSites::recover(Target& memory, std::span<const Registers> stack,
                                                       Threading threading) const {
    for (size_t index = 0; index < stack.size(); ++index) {
        const Registers& frame = stack[index];
        const auto site =
            std::ranges::find_if(sites_, [&](const Site& s) { return frame.pc >= s.first && frame.pc <= s.last; });
        if (site == sites_.end() || (threading == Threading::multiple && site->places.contains(not_multiple)))
            continue;
        const Address caller = index + 1 < stack.size() ? stack[index + 1].sp() : Address();
        const auto word = [&](std::string_view name) {
            if (const auto place = site->places.find(std::string(name).append(from_caller));
                place != site->places.end())
                return caller ? memory.read_value<uint64_t>(caller + place->second) : std::nullopt;
            const auto place = site->places.find(name);
            return place == site->places.end() ? std::nullopt : value_at(memory, frame, place->second);
        };
        auto arguments = read_arguments(memory, word, standard_handles_);
        return arguments ? std::optional(Recovered{site->name, std::move(*arguments), index}) : std::nullopt;
    }
    return std::nullopt;
}

StackSample::StackSample(Target& memory, const CallSites& sites, Threading threading, std::vector<Registers> unwound)
    : frames(std::move(unwound)), call(sites.recover(memory, frames, threading)) {
    if (sites.knows_polling_code())
        first_polling_frame =
            std::ranges::find_if(frames, [&](const Registers& frame) { return sites.is_polling_code(frame.pc); }) -
            frames.begin();
}

// The registers that the callers saved do not change until the call returns. A loop counter among them shows that two
// identical stacks are not the same call.
uint64_t StackSample::state_of_callers(size_t callee) const {
    // Which of the further ones are kept, in a very deep stack, depends on how deep the call itself is just now.
    constexpr size_t most_callers = 256;
    Digest digest;
    for (const Registers& frame : frames | std::views::drop(callee + 1) | std::views::take(most_callers))
        for (const size_t number : processor::callee_saved)
            digest.add(frame.general[number].value_or(0));
    return digest.value();
}

}  // namespace mqdump
