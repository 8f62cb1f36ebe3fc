// The input picks a captured rank, and then words of its memory to overwrite.

#include <cstring>

#include "fuzz/fuzz.hpp"
#include "unit/captured.hpp"

using namespace mqdump;

namespace {

struct Subject {
    RankSnapshot snapshot;
    std::vector<std::byte*> words;  ///< those in use, and so worth breaking
};

std::vector<Subject> load_subjects() {
    std::vector<Subject> subjects;
    for (const std::string& name : test::captured_names) {
        Subject& subject = subjects.emplace_back(Subject{test::load_captured(name)[1], {}});
        for (auto& [address, bytes] : subject.snapshot.recording->memory)
            for (size_t at = 0; at + 8 <= bytes.size(); at += 4)
                if (std::any_of(&bytes[at], &bytes[at] + 8, [](std::byte byte) { return byte != std::byte{0}; }))
                    subject.words.push_back(&bytes[at]);
    }
    return subjects;
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    static const std::vector<Subject> subjects = load_subjects();
    if (size == 0)
        return 0;
    const Subject& subject = subjects[data[0] % subjects.size()];
    std::vector<std::pair<std::byte*, uint64_t>> undo;
    for (size_t at = 1; at + 8 <= size; at += 8) {
        std::array<uint32_t, 2> change{};
        std::memcpy(change.data(), data + at, sizeof change);
        const auto [place, value] = change;
        std::byte* word = subject.words[place / 2 % subject.words.size()];
        std::memcpy(&undo.emplace_back(word, 0).second, word, 8);
        // A copy of another word makes believable pointers and handles.
        if (place % 2 == 0)
            std::memcpy(word, &value, sizeof value);
        else
            std::memmove(word, subject.words[value % subject.words.size()], 8);
    }
    test::report_on({replay(test::own_plugin(), subject.snapshot)});
    for (; !undo.empty(); undo.pop_back())
        std::memcpy(undo.back().first, &undo.back().second, 8);
    return 0;
}
