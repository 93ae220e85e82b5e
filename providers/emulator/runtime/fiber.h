// Switching stacks with no system call.
#pragma once

namespace emulator {

// Saves the caller's registers and stack pointer, and continues where `next` stopped.
extern "C" __attribute__((visibility("hidden"))) void emulator_switch(void** saved, void* next);

// A stack pointer that runs `entry(argument)` when switched to. `entry` never returns; `top` is 16-byte aligned.
void* prepare_stack(char* top, void (*entry)(void*), void* argument);

}  // namespace emulator
