/* What mqdump's plug-in offers beyond MQD: a typed view of one refresh, and control over layouts. */
#ifndef MQDUMP_MQD_EXTENSION_H
#define MQDUMP_MQD_EXTENSION_H

#include <stdint.h>

#include "mqd.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Changes whenever a structure below does. A host compares it with mqdump_extension_version(). */
enum { MQDUMP_EXTENSION_VERSION = 4 };

/* The plug-in's own result codes. */
enum {
    mqdump_out_of_memory = mqs_first_user_code,
    mqdump_out_of_order,
    mqdump_not_mpi,
    mqdump_only_sessions,
    mqdump_no_layout,
    mqdump_bad_layout,
    mqdump_not_initialized,
    mqdump_finalized,
    mqdump_unreadable,
    mqdump_damaged
};

/* Stand-ins for a rank, tag, size or count. */
enum { MQDUMP_ANY = -1, MQDUMP_UNKNOWN = -2 };

/* Ranks start, start + 1, ... of a group are world ranks first, first + stride, ... Members of another world, made by
 * MPI_Comm_spawn or MPI_Comm_connect, have first = MQDUMP_UNKNOWN and stride = 0. */
typedef struct {
    int32_t start;
    int32_t count;
    int32_t first;
    int32_t stride;
} mqdump_run;

typedef struct {
    const mqdump_run* runs;
    size_t run_count;
} mqdump_group;

enum {
    mqdump_role_user,
    mqdump_role_internal, /* made by the library for its collectives */
    mqdump_role_orphan    /* stands for a context that no communicator has */
};

enum { MQDUMP_NO_PARENT = -1 };

typedef struct {
    uint64_t id; /* the same in every member, and unique in its world */
    const char* name;
    mqdump_group group;
    mqdump_group remote_group; /* of an intercommunicator; otherwise empty */
    uint64_t handle;
    int32_t send_context;
    int32_t receive_context;
    int32_t rank;
    int32_t parent; /* index of the communicator that an internal one serves */
    uint8_t role;
    uint8_t incomplete; /* bit 1 << mqs_op_class: that queue may hold more than is listed */
} mqdump_communicator;

/* An MPI_Win. What is not known of its epochs reads as if none were open. */
typedef struct {
    mqdump_group exposed_to; /* from MPI_Win_post until MPI_Win_wait has returned */
    mqdump_group accessing;  /* from MPI_Win_start, at the latest its return, until MPI_Win_complete */
    uint64_t handle;
    int32_t communicator; /* index of the one that the library has made for it */
    int32_t locks;        /* on how many members this process holds one */
} mqdump_window;

/* An MPI_Group. */
typedef struct {
    mqdump_group members;
    uint32_t handle;
} mqdump_group_object;

enum {
    mqdump_state_pending,
    mqdump_state_matched,
    mqdump_state_complete, /* but not yet waited for */
    mqdump_state_cancelled,
    mqdump_state_inactive,
    mqdump_state_handshake, /* a partitioned send's announcement, which is not yet a message */
    mqdump_state_probing    /* what a blocked MPI_Probe or MPI_Mprobe asks for, which is not a receive */
};

enum {
    mqdump_flag_collective = 1 << 0,
    mqdump_flag_maybe_collective = 1 << 1, /* the request does not keep its context */
    mqdump_flag_synchronous = 1 << 2,
    mqdump_flag_persistent = 1 << 3,
    mqdump_flag_partitioned = 1 << 4,
    mqdump_flag_probed = 1 << 5, /* taken by MPI_Mprobe */
    mqdump_flag_whole_collective =
        1 << 6 /* the request of a non-blocking or persistent collective, not one of its messages */
};

/* The ways that a message can take. The network's transport also carries each path that has no transport of its own,
 * and the operations that it holds all count as the network's. */
enum {
    mqdump_path_self, /* within a communicator of one process */
    mqdump_path_host,
    mqdump_path_network,
    mqdump_path_none /* no transport accounts for the operation */
};
enum { MQDUMP_PATH_COUNT = mqdump_path_none, MQDUMP_QUEUE_COUNT = 3 };

/* What a transport vouches for, of the operations that it holds. Nothing may be assumed without a claim. */
enum {
    /* A communicator's pending receives are listed in the order in which they were posted. */
    mqdump_claim_posting_order = 1 << 0,
    /* A send that blocks is always listed. */
    mqdump_claim_blocked_sends_listed = 1 << 1,
    /* A send may lack its envelope, but the receiver's entry for it has its address as `peer_request`. */
    mqdump_claim_receiver_names_send = 1 << 2,
    /* A synchronous send may lack its size, but it is listed for as long as its message is unexpected. */
    mqdump_claim_synchronous_sends_pair_up = 1 << 3,
    /* A listed send may have been matched, unless its message is among the receiver's unexpected ones. */
    mqdump_claim_matches_are_hidden = 1 << 4,
    /* The request of a blocking receive or standard send, and no other, has no handle. Such a send is not listed, but
     * while it is unmatched the receiver's entry has its address as `peer_request`. */
    mqdump_claim_blocking_on_stack = 1 << 5
};

/* How well one queue of a transport can be read. */
typedef struct {
    const char* shows;       /* what is known of each entry; null if nothing is */
    const char* advice;      /* how the user can see more; null if there is no way */
    const char* layout_part; /* the part of the layout that is at fault if an entry is misread */
} mqdump_queue_support;

/* A transport's account of itself. Any string may be null. They stay valid as long as the plug-in is loaded. */
typedef struct {
    const char* name;
    const char* why_incomplete; /* why it leaves a queue incomplete, if it knows */
    const char* arrivals_key;   /* the entry of a layout file that says that its counters show every message */
    mqdump_queue_support queues[MQDUMP_QUEUE_COUNT]; /* by mqs_op_class */
} mqdump_transport;

typedef struct {
    uint64_t request;      /* address, or 0 */
    uint64_t peer_request; /* address of the other side's request in its own process, or 0 */
    uint64_t buffer;       /* 0 if unknown */
    uint64_t order;        /* rises in matching order within a queue */
    int64_t bytes;
    int64_t count;
    const char* datatype; /* null if unknown */
    const char* step;     /* which collective algorithm the message belongs to; null if unknown */
    uint64_t handle;      /* the MPI_Request that the program holds */
    int32_t communicator; /* index */
    int32_t peer;
    int32_t world_peer;
    int32_t tag;
    uint8_t queue; /* mqs_op_class */
    uint8_t state;
    uint8_t flags;
    uint8_t path;
} mqdump_operation;

/* Whether messages wait in shared memory that the rank has not looked at. */
enum { mqdump_inbox_empty, mqdump_inbox_holds_messages, mqdump_inbox_unknown };

/* Valid until the process is next refreshed or destroyed. */
typedef struct {
    const mqdump_communicator* communicators;
    size_t communicator_count;
    const mqdump_operation* operations; /* by communicator, then queue, then order */
    size_t operation_count;
    const mqdump_window* windows;
    size_t window_count;
    const mqdump_group_object* groups; /* listed only in a process that has a window */
    size_t group_count;
    uint64_t movement;    /* a digest of counters that change only when the rank communicates */
    const char* job_name; /* the process manager's name for this world; empty if unknown */
    const char* damage;   /* what was found broken; empty if nothing */
    int32_t world_rank;
    int32_t world_size;
    int32_t thread_level;
    mqdump_transport transports[MQDUMP_PATH_COUNT]; /* the one that carries each path */
    uint8_t claims[MQDUMP_PATH_COUNT];              /* for the operations that have each path */
    uint8_t shared_memory;                          /* whether messages within a host have a transport of their own */
    uint8_t inbox;
    /* Each message on a path that the rank uses changes `movement` at one end, or, with uses_tcp, the bytes that the
     * kernel has counted on its sockets. */
    uint8_t shows_arrivals;
    uint8_t uses_tcp;
    uint8_t has_unlisted_requests; /* unfinished ones that are not operations: one-sided, generalized and the like */
} mqdump_view;

/* What the plug-in knows of the MPI library. Strings stay valid until the next call for this process. */
typedef struct {
    const char* layout;    /* the numbers in use, as a layout file */
    uint64_t identity;     /* a digest of the library's code */
    uint64_t ucx_identity; /* the same for UCX; 0 if it is not loaded */
    uint8_t from_types;    /* debug information describes MPICH's structures */
    uint8_t from_file;     /* a learned layout is in use */
} mqdump_library;

/* Whether debug information may add to a layout file. */
typedef enum { mqdump_use_types, mqdump_ignore_types } mqdump_types_choice;

#pragma GCC visibility push(default)

int mqdump_extension_version(void);

/* Uses this layout file's text, or with an empty text none, instead of searching the layout folders. Call it
 * between mqs_setup_process and mqs_process_has_queues. */
int mqdump_use_layout(mqs_process* process, const char* text, mqdump_types_choice types);

/* Works on any MPI library, with or without a layout. */
int mqdump_get_library(mqs_process* process, mqdump_library* library);

/* The result of the last mqs_update_communicator_list. */
int mqdump_get_view(mqs_process* process, mqdump_view* view);

/* For a process in MPI_Finalize, which has no view: whether a message has come that it will never receive. It gives
 * one of mqdump_inbox_, and sees only shared memory. */
int mqdump_get_last_inbox(mqs_process* process, uint8_t* inbox);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
