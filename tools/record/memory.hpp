// The record, and how threads share it with no lock.
#pragma once

#include <atomic>

#include "record/library.hpp"

extern "C" [[gnu::visibility("default")]] constinit mqdump::record::Memory mqdump_record;

namespace mqdump::record {

/// The same variable, by a name that needs no lookup.
extern "C" Memory memory;

/// The first reason stays.
void note_gap(Gap gap);

/// Returns the value before. Below MPI_THREAD_MULTIPLE, MPI's own rule keeps threads apart.
inline uint64_t fetch_add(uint64_t& counter, uint64_t amount) {
    if (memory.head.is_thread_multiple)
        return std::atomic_ref(counter).fetch_add(amount, std::memory_order_relaxed);
    return (counter += amount) - amount;
}

inline uint64_t load(uint64_t& key) {
    return std::atomic_ref(key).load(std::memory_order_acquire);
}

inline void store(uint64_t& key, uint64_t value) {
    std::atomic_ref(key).store(value, std::memory_order_release);
}

/// Returns whether it was `expected`.
inline bool replace(uint64_t& key, uint64_t expected, uint64_t desired) {
    if (memory.head.is_thread_multiple)
        return std::atomic_ref(key).compare_exchange_strong(expected, desired, std::memory_order_acq_rel);
    return key == expected && (key = desired, true);
}

template <class Entry, size_t size>
size_t home_of(const Table<Entry, size>& /*table*/, uint64_t key) {
    return key * 0x9e3779b97f4a7c15 >> (64 - std::countr_zero(size));
}

template <class Entry, size_t size>
uint64_t& key_of(Table<Entry, size>& table, const Entry& entry) {
    return table.keys[static_cast<size_t>(&entry - table.entries.data())];
}

template <class Entry, size_t size>
[[gnu::noinline]] Entry* find_displaced(Table<Entry, size>& table, uint64_t key) {
    for (size_t place = home_of(table, key), left = table.reach; left-- > 0; place = (place + 1) % size)
        if (load(table.keys[place]) == key)
            return &table.entries[place];
    return nullptr;
}

template <class Entry, size_t size>
Entry* find(Table<Entry, size>& table, uint64_t key) {
    if (const size_t home = home_of(table, key); load(table.keys[home]) == key) [[likely]]
        return &table.entries[home];
    return find_displaced(table, key);
}

/// An entry for a key that was not found, with whatever it last held. Null if there is no room.
template <class Entry, size_t size>
Entry* claim(Table<Entry, size>& table, uint64_t key) {
    for (size_t place = home_of(table, key), left = table.reach; left-- > 0; place = (place + 1) % size)
        if (uint64_t& own = table.keys[place]; (load(own) == 0 && replace(own, 0, key)) || load(own) == key)
            return &table.entries[place];
    return nullptr;
}

template <class Entry, size_t size>
void release(Table<Entry, size>& table, const Entry& entry) {
    store(key_of(table, entry), 0);
}

}  // namespace mqdump::record
