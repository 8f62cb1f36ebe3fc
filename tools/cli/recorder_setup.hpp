// Loading the recorder into the job of `mqdump run`, and turning what it leaves into a trace.
#pragma once

#include "cli/commands.hpp"

namespace mqdump {

class RecorderSetup {
public:
    /// Does nothing unless the options ask for a record or a trace. Throws Error.
    explicit RecorderSetup(const Options& options);

    /// What the job's environment must have.
    const Environment& environment() const { return environment_; }
    /// Once the job has ended. The parts are removed, unless this throws Error.
    void write_traces() const;

private:
    const Options& options_;
    fs::path parts_;
    Environment environment_;
};

}  // namespace mqdump
