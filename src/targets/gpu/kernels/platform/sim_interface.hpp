#pragma once

// What the simulator and a kernel that was compiled for it know of each other. Both include this file.
namespace dgk::platform {

constexpr int kMostLanes = 64;

// One lane's part in a wave operation.
struct alignas(16) Offer {
  unsigned char bytes[32];
};

struct Exchange {
  unsigned long long lanes;  // those that took part
  unsigned long long votes;
  Offer offers[kMostLanes];
};

// A barrier or wave operation is known by its line in the source. rocPRIM's have none: it lets part of a wave
// shuffle, which AMD's hardware allows.
constexpr int kAnyLine = 0;

// A TileMap as the simulator encodes it. Steps are in bytes.
struct TileMapFields {
  static constexpr int kMostAxes = 5;

  const unsigned char* address;
  int axes;
  int element_bytes;
  long long extents[kMostAxes];
  long long steps[kMostAxes];
  short box[kMostAxes];
  signed char lower[2], upper[2], strides[2];
};

// The state of the running thread, and the simulator's services.
struct Machine {
  unsigned thread;
  unsigned threads;
  unsigned block[3];
  unsigned blocks[3];
  const void* words;
  unsigned char* dynamic_shared;
  Exchange* next_exchange;  // where the thread puts its offer

  // Each returns when the others have arrived.
  const Exchange* (*meet_wave)(int line, bool vote);
  bool (*meet_block)(int line, bool vote);
  // Lets the other waves run. `again` says that the wave has done nothing since it last called this.
  void (*give_way)(int line, bool again);
  void (*fail)(const char* why, bool is_access, long long offset, long long count, long long size);
};

// Exported as dg_entry_NAME.
struct Entry {
  void (*run_thread)();
  Machine* machine;
  unsigned threads;
  unsigned word_count;
  bool flat;
};

}  // namespace dgk::platform
