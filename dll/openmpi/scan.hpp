// One pass over a process of Open MPI: its communicators, and the operations that its PML holds.
#pragma once

#include <map>

#include "mqdump/digest.hpp"
#include "openmpi/opal.hpp"
#include "view/view.hpp"

namespace mqdump::dll::openmpi {

class Scan : public Reader {
public:
    /// Reads the communicators. Throws Refusal if MPI is not running, and Damage if the table cannot be read.
    explicit Scan(const Reader& reader);

    std::deque<Communicator> communicators;  ///< the world comes first
    std::deque<Copy> records;                ///< of each of those
    std::vector<mqdump_operation> operations;
    std::deque<std::string> names;  ///< that operations point to
    uint32_t job = 0;
    Digest movement;  ///< of the counters that change only when the rank communicates

    // What the PML's reader says of itself.
    mqdump_transport transport{};
    uint8_t claims = 0;
    uint8_t whole_queues = 0;  ///< bits 1 << mqs_op_class
    bool shows_arrivals = false;

    /// Null if there is none.
    const Communicator* find_communicator(Address address) const;
    /// Throws Damage if there is none.
    const Communicator& communicator_at(Address address) const;
    /// Null if the table has none there.
    const Communicator* communicator_numbered(int32_t number) const;

    /// An ompi_group_t. Throws Damage.
    std::shared_ptr<const Group> group_at(Address address);
    /// The ompi_proc_t of each of its peers; null for one that has never been addressed. Throws Damage.
    std::vector<Address> processes_of(const Communicator& comm) const;

    /// Takes the tag as Open MPI has it, which for a collective is negative. Throws Damage.
    void keep(mqdump_operation operation);

private:
    void add(const Record& comm);

    std::map<Address, const Communicator*> by_address_;
    std::map<int32_t, const Communicator*> by_number_;
    std::map<Address, std::shared_ptr<const Group>> groups_;
};

// Each of these does nothing if the layout lacks its part.
void read_ob1(Scan& scan);
void read_ucx(Scan& scan);
void read_nonblocking_collectives(Scan& scan);
/// Gives the messages of MPI_Isendrecv the handle that the program holds.
void join_exchanges(Scan& scan);
/// Removes the messages that partitioned requests are made of. Returns whether there may be such requests.
bool hide_partitions(Scan& scan);

}  // namespace mqdump::dll::openmpi
