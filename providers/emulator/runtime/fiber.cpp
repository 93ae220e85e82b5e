#include "fiber.h"

namespace emulator {

extern "C" __attribute__((visibility("hidden"))) void emulator_start();

// The switch ends in a jump and not a return. The next fiber continues at the call before this one's, which the
// processor's return stack gets wrong every time, and its predictor of indirect jumps gets right.
#if defined(__x86_64__)

asm(R"(
  .pushsection .text
  .globl emulator_switch, emulator_start
  .hidden emulator_switch, emulator_start
  .type emulator_switch, @function
  .p2align 4
emulator_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .size emulator_switch, . - emulator_switch
emulator_start:
  mov %r14, %rdi
  call *%r15
  ud2
  .popsection
)");

constexpr int kFrameWords = 7, kResumeWord = 6;

#elif defined(__aarch64__)

asm(R"(
  .pushsection .text
  .globl emulator_switch, emulator_start
  .hidden emulator_switch, emulator_start
  .type emulator_switch, %function
  .p2align 4
emulator_switch:
  stp x19, x20, [sp, #-160]!
  stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]; stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]
  stp x29, x30, [sp, #80]
  stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]; ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]
  ldp x29, x30, [sp, #80]
  ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
  ldp x19, x20, [sp], #160
  br x30
  .size emulator_switch, . - emulator_switch
emulator_start:
  mov x0, x20
  blr x19
  brk #0
  .popsection
)");

constexpr int kFrameWords = 20, kResumeWord = 11;

#else
#error "The emulated device runs on x86-64 and aarch64"
#endif

void* prepare_stack(char* top, void (*entry)(void*), void* argument) {
  void** const frame = reinterpret_cast<void**>(top) - kFrameWords;
  frame[0] = reinterpret_cast<void*>(entry);
  frame[1] = argument;
  frame[kResumeWord] = reinterpret_cast<void*>(emulator_start);
  return frame;
}

}  // namespace emulator
