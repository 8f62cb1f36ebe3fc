#include "gdb/inferior.hpp"

#include "base/error.hpp"
#include "base/installation.hpp"
#include "base/symbols.hpp"
#include "stack/circumstances.hpp"
#include "stack/record_reader.hpp"

namespace mqdump {

nlohmann::json Debugger::ask(const nlohmann::json& question) const {
    const char* text = ask_text(to_text(question).c_str());
    if (text == nullptr)
        throw Error("interrupted");
    auto answer = nlohmann::json::parse(text);
    if (answer.contains("error"))
        throw Error("{}", answer["error"].get<std::string>());
    return answer.at("result");
}

Inferior::Inferior(const Debugger& debugger, const Plugin& plugin, const nlohmann::json& description)
    : debugger_(debugger), plugin_(plugin), number_(description.at("number")),
      identity_{.host = description.at("host"), .pid = description.at("pid"), .program = description.at("program")} {
    const nlohmann::json machine = ask("machine");
    machine_ = {machine.at("pointer_size"), machine.at("big_endian")};
    if (const auto variable = find_symbol("__environ"); variable && machine_.pointer_size == Machine().pointer_size)
        environment_ = read_environment(*this, *variable);
    read_launcher_variables(environment_, identity_);
    program_path_ = description.at("path");
    interpreter_ = python::Interpreter::find(*this);
    if (interpreter_ && !interpreter_->is_known())
        identity_.unknown_python = interpreter_->version();
}

nlohmann::json Inferior::ask(const char* what, nlohmann::json question) const {
    question.update({{"what", what}, {"inferior", number_}});
    return debugger_.ask(question);
}

bool Inferior::read(Address address, std::span<std::byte> out) {
    return debugger_.read(number_, address.value(), out.size(), out.data()) == 1;
}

std::optional<Address> Inferior::find_symbol(const std::string& name) {
    const auto address = ask("symbol", {{"name", name}}).get<std::optional<uint64_t>>();
    return address ? std::optional(Address(*address)) : std::nullopt;
}

std::optional<int> Inferior::size_of(const std::string& type) {
    return ask("size", {{"type", type}}).get<std::optional<int>>();
}

std::optional<int> Inferior::offset_of(const std::string& type, const std::string& member) {
    return ask("offset", {{"type", type}, {"member", member}}).get<std::optional<int>>();
}

const Inferior::Location& Inferior::locate(Address address) {
    if (!locations_.contains(address)) {
        const nlohmann::json answer = ask("frame", {{"address", address.value()}});
        Location location{answer.at("frames"), answer.at("path"), answer.at("is_program")};
        for (Frame& frame : location.frames)
            frame.function = readable_name(frame.function);
        locations_[address] = std::move(location);
    }
    return locations_[address];
}

Frame Inferior::describe(Address address) {
    const Frame& frame = locate(address).frames.back();
    return {frame.function, frame.module, frame.offset};
}

Origin Inferior::origin_of(Address address) {
    const std::string module = describe(address).module;
    return locate(address).is_in_program ? Origin::program : origin_of_library(module, [&](const char* symbol) {
        const auto found = find_symbol(symbol);
        return found && describe(*found).module == module;
    });
}

std::vector<AddressRange> Inferior::anonymous_memory() {
    std::vector<AddressRange> ranges;
    for (const auto& range : ask("anonymous"))
        ranges.push_back({Address(range.at(0).get<uint64_t>()), Address(range.at(1).get<uint64_t>())});
    return ranges;
}

std::string Inferior::layout_text(const LibraryFacts& library, Address anchor) {
    const Environment settings = layout_settings(family_of(*this), environment_);
    const std::vector<uint8_t> build_id = ask("build_id", {{"address", anchor.value()}});
    const std::string name = layout_name(*this, library, settings, std::string(build_id.begin(), build_id.end()));
    if (auto stored = find_layout(library, name))
        return std::move(stored->text);
    // The command knows the rules for when a library's code may be run.
    return ask("layout", {{"anchor", anchor.value()}, {"settings", settings}});
}

void Inferior::prepare(Depth depth) {
    if (!session_) {
        ask("licence");
        session_.emplace(plugin_, *this, identity_.launcher_rank);
    }
    const LibraryFacts library = session_->library();
    const bool is_required = !library.from_types && !library.from_file;
    if (!is_required &&
        (tried_learning_ || (library.from_types && depth < Depth::arguments && library.ucx_identity == 0)))
        return;
    tried_learning_ = true;
    const Address anchor = find_symbol(anchor_function).value_or(Address());
    try {
        const std::string text = layout_text(library, anchor);
        const LayoutFile file = LayoutFile::parse(text);
        if (!file.is_for(library.identity, library.ucx_identity))
            throw Error("the MPI library on this host is not the one in the process; run 'mqdump learn --library PATH' "
                        "on a copy of that");
        session_->use_layout(text);
        sites_ = CallSites(file, anchor);
    } catch (const BadLayoutFile& bad) {
        throw Error("the learned layout is unusable: {}", bad.reason);
    } catch (const Error&) {
        if (is_required)
            throw;
    }
}

std::vector<Thread> Inferior::read_threads(const Rank& rank) {
    std::vector<Thread> threads;
    for (const auto& entry : ask("threads", {{"registers", processor::callee_saved_names}})) {
        std::vector<Registers> stack;
        for (const auto& described : entry.at("frames")) {
            const auto& values = described.at("registers");
            Registers& frame = stack.emplace_back(Registers{
                Address(described.at("pc").get<uint64_t>()), {}, described.at("is_exact"), described.at("omitted")});
            frame.general[processor::stack_pointer] = values.at(0).get<std::optional<uint64_t>>();
            for (size_t i = 0; i < processor::callee_saved.size(); ++i)
                frame.general[static_cast<size_t>(processor::callee_saved[i])] =
                    values.at(1 + i).get<std::optional<uint64_t>>();
        }
        StackSample sample(*this, sites_, threading_of(rank), std::move(stack));
        sample.is_in_unknown_library = rank.phase == Phase::unread;
        if (interpreter_ && !sample.frames.empty())
            sample.python = interpreter_->copy_frames(*this, sample.frames.front().sp());
        threads.push_back(describe_thread(*this, *this, sample));
        note_system_call(*this, sample, threads.back());
        threads.back().id = entry.at("id");
    }
    return threads;
}

Rank Inferior::look(Depth depth) {
    Rank rank{.process = identity_, .source = name()};
    try {
        prepare(depth);
        session_->refresh();
        session_->fill(rank);
    } catch (const Error& error) {
        rank.phase = find_symbol("PMPI_Init") ? Phase::unread : Phase::before_init;
        rank.problem = error.what();
    }
    if (depth >= Depth::stacks) {
        rank.threads = read_threads(rank);
        const Address record = find_symbol(record::symbol).value_or(Address());
        attach_record(rank, RecordCopy(*this, record, RecordCopy::Extent::everything).decode(*this));
    }
    return rank;
}

}  // namespace mqdump
