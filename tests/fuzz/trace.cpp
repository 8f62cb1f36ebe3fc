// The input is the events of two ranks' parts, on two hosts.

#include <cstring>
#include <fstream>

#include <unistd.h>

#include "fuzz/fuzz.hpp"
#include "trace/render.hpp"

using namespace mqdump;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
    static const struct Folder {
        fs::path path = temporary_folder() / fmt::format("mqdump-fuzz-{}", getpid());
        ~Folder() { fs::remove_all(path); }
    } folder;
    fs::create_directory(folder.path);
    const size_t half = std::min(size / 2 / sizeof(trace::Event) * sizeof(trace::Event), trace::block_size / 2);
    for (const int32_t rank : {0, 1}) {
        const trace::Head head{
            .magic = trace::Head::expected_magic, .rank = rank, .world_size = 2, .host = {rank == 0 ? 'a' : 'b'}};
        const trace::Event thread{.type = trace::Event::Type::thread};
        std::string part(2 * trace::block_size, '\0');
        std::memcpy(part.data(), &head, sizeof head);
        std::memcpy(&part[trace::block_size], &thread, sizeof thread);
        std::copy_n(data + rank * half, half, &part[trace::block_size + sizeof thread]);
        std::ofstream(folder.path / std::to_string(rank)) << part;
    }
    const trace::Trace merged(folder.path, trace::Trace::Ended::earlier);
    const Sink nowhere = [](std::string_view /*piece*/) {};
    trace::render_timeline(merged, nowhere);
    trace::render_text(merged, nowhere);
    trace::render_summary(merged, {});
    return 0;
} catch (const Error&) {
    return 0;
}
