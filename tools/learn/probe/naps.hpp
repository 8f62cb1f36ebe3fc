// MPI waits by spinning. With fewer free processors than ranks, each message would then wait for the end of another
// rank's time slice, so the probe's ranks sleep now and then.
#pragma once

namespace mqdump::probe {

/// For each turn of a loop that waits. Yielding instead would hand whole time slices to the job that is being examined.
void nap();

/// From now on, this thread naps within any long NappingCall. A forked child has no timer, and spins.
void allow_naps_in_calls();

/// Marks the span of a call into MPI.
class NappingCall {
public:
    NappingCall();
    NappingCall(const NappingCall&) = delete;
    NappingCall& operator=(const NappingCall&) = delete;
    ~NappingCall();
};

}  // namespace mqdump::probe
