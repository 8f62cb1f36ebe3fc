// Narrows what a report lists. The diagnosis always covers the whole job.
#pragma once

#include "records/job.hpp"

namespace mqdump {

class Filter {
public:
    std::string ranks;  ///< such as "0-3,7"; "1:0-3" for a spawned world
    std::optional<std::string> communicator;
    std::optional<int32_t> tag;

    /// Returns false unless it is a tag in decimal, or -1.
    bool set_tag(std::string_view text);
    /// Each after a space; empty if it narrows nothing.
    std::string as_options() const;

    /// Must be called before those below. Throws Error if the job has no such rank or communicator.
    void bind(const Job& job);

    bool shows(Node node) const { return chosen_.empty() || chosen_[static_cast<size_t>(node)]; }
    bool shows(const Communicator& comm) const;
    bool shows(const Rank& rank, const Operation& operation) const;

private:
    std::vector<bool> chosen_;
};

}  // namespace mqdump
