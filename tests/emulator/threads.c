/* A GPU's blocks, warps and barriers on one CPU thread, with every access to memory checked.
 *
 * Each GPU thread is a fibre. Blocks, warps and lanes run in an order that a kernel must not count on: a warp goes as
 * far as it can before the next one starts. A device address is no host address: it is a tag, the number of an
 * allocation and an offset. So the host cannot read one by mistake, nor a kernel stray into a neighbour.
 */
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { THREADS = 256, WARP = 32, STACK = 1 << 19, ALLOCATIONS = 1 << 20, SHARED_ARRAYS = 256, OFFSET_BITS = 40 };
enum { READY, AT_WARP, AT_BARRIER, DONE };
enum { READ, WRITE, ATOMIC };
#define TAG (1ull << 62)
#define WATCHED_BYTES (1 << 22) /* races are looked for in allocations up to this size */

/* A stamp is a phase and a thread. Phases count blocks and barriers. */
typedef struct { uint64_t written, read; } Stamps;
typedef struct { char *base; int64_t size, device; Stamps *stamps; } Allocation;
typedef struct { jmp_buf start, resume; int state, is_new; int64_t site; uint32_t offered; } Thread;

static Allocation allocations[ALLOCATIONS]; /* the first ones are the kernel's shared arrays */
static uint64_t shared_phases[SHARED_ARRAYS], phase = 1, launch_phase, block_phase;
static struct { char *base; int64_t size; } pinned[1 << 12];
static int pinned_count;

static Thread threads[THREADS];
static char *stacks, *words, message[256];
static jmp_buf scheduler, failed;
static void (*kernel)(char *);
static int64_t current, block, device, word_bytes;
static uint32_t offered[WARP];

static void fail(const char *what, int64_t detail) {
    snprintf(message, sizeof message, "%s (%lld) in thread %d of block %lld", what, (long long)detail, (int)current,
             (long long)block);
    _longjmp(failed, 1);
}

void set_allocation(int64_t number, char *base, int64_t size, int64_t owner) {
    free(allocations[number].stamps);
    allocations[number] = (Allocation){base, size, owner, NULL};
}

/* A size of zero unpins. */
void set_pinned(char *base, int64_t size) {
    int place = 0;
    while (place < pinned_count && pinned[place].base != base) place++;
    pinned_count += place == pinned_count;
    pinned[place].base = base, pinned[place].size = size;
    if (!size) pinned[place] = pinned[--pinned_count];
}

static int lies_in(char *address, int64_t size, char *base, int64_t length) {
    return address >= base && address + size <= base + length;
}

static int is_concurrent(uint64_t stamp, int is_shared) {
    uint64_t when = stamp / THREADS;
    return when == phase ? stamp % THREADS != (uint64_t)current : !is_shared && when >= launch_phase && when < block_phase;
}

char *emulated_access(char *pointer, int64_t size, int64_t step, int64_t alignment, int64_t kind) {
    uint64_t address = (uint64_t)pointer;
    if (address & (alignment - 1)) fail("misaligned address", alignment);
    if (!(address & TAG)) {
        if (lies_in(pointer, size, words, word_bytes) && kind == READ) return pointer;
        if (lies_in(pointer, size, stacks + current * STACK, STACK)) return pointer;
        for (int place = 0; place < pinned_count; place++)
            if (lies_in(pointer, size, pinned[place].base, pinned[place].size)) return pointer;
        fail("access to host memory", address);
    }
    uint64_t number = (address ^ TAG) >> OFFSET_BITS;
    int64_t offset = address & ((1ull << OFFSET_BITS) - 1);
    Allocation *memory = &allocations[number % ALLOCATIONS];
    if (number >= ALLOCATIONS || !memory->base) fail("access to memory that is not allocated, at offset", offset);
    if (offset + size > memory->size) fail("access out of bounds, at offset", offset);
    if (memory->device != device) fail("access to the memory of another GPU", memory->device);
    if (memory->size <= WATCHED_BYTES && kind != ATOMIC) {
        if (!memory->stamps) memory->stamps = calloc(memory->size, sizeof(Stamps));
        for (int64_t at = offset; at < offset + size; at += step) {
            Stamps *stamps = &memory->stamps[at];
            int is_shared = number < SHARED_ARRAYS, was_read = is_concurrent(stamps->read, is_shared);
            if (is_concurrent(stamps->written, is_shared) || (kind == WRITE && was_read))
                fail(is_shared ? "race in shared memory, at offset" : "race in global memory, at offset", at);
            if (kind == WRITE) stamps->written = phase * THREADS + current;
            else if (!was_read) stamps->read = phase * THREADS + current;
        }
    }
    return memory->base + offset;
}

char *emulated_shared(int64_t number, int64_t size) {
    if (number >= SHARED_ARRAYS) fail("too many shared arrays", number);
    if (shared_phases[number] != block_phase) {
        if (allocations[number].size != size) set_allocation(number, realloc(allocations[number].base, size), size, 0);
        memset(allocations[number].base, 0xFF, size);
        allocations[number].device = device, shared_phases[number] = block_phase;
    }
    return (char *)(TAG | number << OFFSET_BITS);
}

int32_t emulated_tid(void) { return current; }
int32_t emulated_ctaid(void) { return block; }

static void wait_at(int state, int64_t site, uint32_t value) {
    Thread *self = &threads[current];
    self->state = state, self->site = site, self->offered = value;
    if (!_setjmp(self->resume)) _longjmp(scheduler, 1);
}

void emulated_barrier(int64_t site, int32_t name) { wait_at(AT_BARRIER, site, 0); }

int32_t emulated_shfl(int64_t site, int32_t mask, int32_t value, int32_t lane, int32_t last) {
    wait_at(AT_WARP, site, value);
    return offered[lane & last];
}

int32_t emulated_vote(int64_t site, int32_t mask, int8_t condition) {
    uint32_t bits = 0;
    wait_at(AT_WARP, site, condition & 1);
    for (int lane = 0; lane < WARP; lane++) bits |= offered[lane] << lane;
    return bits;
}

static void fibre(void) {
    if (!_setjmp(threads[current].start)) _longjmp(scheduler, 1);
    kernel(words);
    threads[current].state = DONE;
    _longjmp(scheduler, 1);
}

static void make_fibres(void) {
    static ucontext_t context;
    stacks = aligned_alloc(4096, (size_t)THREADS * STACK);
    for (current = 0; current < THREADS; current++) {
        getcontext(&context);
        context.uc_stack.ss_sp = stacks + current * STACK, context.uc_stack.ss_size = STACK;
        makecontext(&context, fibre, 0);
        if (!_setjmp(scheduler)) setcontext(&context);
    }
}

static __attribute__((noinline)) void resume(int64_t number) {
    Thread *thread = &threads[current = number];
    int is_new = thread->is_new;
    thread->is_new = 0;
    if (!_setjmp(scheduler)) _longjmp(is_new ? thread->start : thread->resume, 1);
}

/* Where some threads have stopped, which must be one place. */
static int meeting(int first, int count) {
    for (current = first; current < first + count; current++)
        if (threads[current].state != threads[first].state
            || (threads[first].state != DONE && threads[current].site != threads[first].site))
            fail(count == WARP ? "a warp parted at a shuffle, vote or barrier" : "a block parted at a barrier", first);
    return threads[first].state;
}

static void run_warp(int first) {
    for (;;) {
        for (int lane = 0; lane < WARP; lane++) resume(first + (lane * 13 + 5) % WARP);
        if (meeting(first, WARP) != AT_WARP) return;
        for (int lane = 0; lane < WARP; lane++) offered[lane] = threads[first + lane].offered;
    }
}

/* Returns what went wrong, if anything did. */
const char *launch(void (*function)(char *), int64_t blocks, char *parameters, int64_t bytes, int64_t on) {
    if (!stacks) make_fibres();
    kernel = function, words = parameters, word_bytes = bytes, device = on, launch_phase = ++phase;
    if (_setjmp(failed)) return message;
    for (block = blocks - 1; block >= 0; block--) {
        block_phase = ++phase;
        for (int number = 0; number < THREADS; number++) threads[number].is_new = 1;
        do {
            for (int warp = 0; warp < THREADS / WARP; warp++) run_warp((warp * 3 + block) % (THREADS / WARP) * WARP);
            phase++;
        } while (meeting(0, THREADS) != DONE);
    }
    return NULL;
}
