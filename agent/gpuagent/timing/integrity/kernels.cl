// Bit-for-bit comparison on the device. Element i of a pattern holds the bits of (origin + i)·MIXER, so the
// right value needs no memory to look up, and a stray value tells where it belongs.
// The log holds a count, then for the first LOG_LENGTH mismatches three words: tag, index and actual bits.

#if FP64
#define WIDTH 2
#define bits_of as_ulong
#define real_of as_double
typedef ulong word;
typedef real2 vector;
#else
#define WIDTH 4
#define bits_of as_uint
#define real_of as_float
typedef uint word;
typedef real4 vector;
#endif

INLINE word pattern(const ulong origin, const uint index) { return (word)(origin + index) * (word)MIXER; }

INLINE void record(__global ulong *log, const uint tag, const uint index, const word actual) {
    __global uint *count = (__global uint *)log;
    // Counting stops before it can wrap round to zero.
    if (*count >= 0x80000000u) return;
    const uint entry = atomic_add(count, 1u);
    if (entry < LOG_LENGTH) {
        log[3 * entry + 1] = tag;
        log[3 * entry + 2] = index;
        log[3 * entry + 3] = actual;
    }
}

__kernel void fill(__global vector *to, const ulong origin) {
    const uint id = get_global_id(0);
    vector v;
    for (int e = 0; e < WIDTH; e++) AT(v, e) = real_of(pattern(origin, id * WIDTH + e));
    to[id] = v;
}

// A plain copy. What it reads, an earlier copy wrote, so checking on the way costs no memory traffic.
__kernel void copy_checked(__global const vector *restrict from, __global vector *restrict to, const ulong origin,
                           const uint tag, __global ulong *log) {
    const uint id = get_global_id(0);
    vector v = from[id];
    to[id] = v;
#pragma unroll
    for (int e = 0; e < WIDTH; e++)
        if (bits_of(AT(v, e)) != pattern(origin, id * WIDTH + e)) record(log, tag, id * WIDTH + e, bits_of(AT(v, e)));
}

typedef union {
    vector whole;
    ELEMENT elements[16 / sizeof(ELEMENT)];
} piece;

// Also poisons `actual`, so that the next product has to write all of it again.
__kernel void compare(__global vector *restrict actual, __global const vector *restrict expected,
                      __global ulong *log) {
    const uint id = get_global_id(0), count = 16 / sizeof(ELEMENT);
    piece seen, right, poison;
    seen.whole = actual[id];
    right.whole = expected[id];
#pragma unroll
    for (uint e = 0; e < count; e++) {
        if (seen.elements[e] != right.elements[e]) record(log, 0, id * count + e, seen.elements[e]);
        poison.elements[e] = ~(ELEMENT)0;
    }
    actual[id] = poison.whole;
}
