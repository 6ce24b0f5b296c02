// One pass of a forward 2-D FFT of an N×N complex matrix: transforms of LENGTH points, LANES of them a
// work-group. THREADS threads share a transform. Each keeps up to POINTS points in registers, and the Stockham
// stages exchange them through local memory, in PARTS slices of each number where it does not hold them whole.
//
// The ROWS pass comes first and does all the reordering, so that the passes over columns work in place.
// - A column too long for one group takes two steps, N = FIRST × SECOND. Row i·SECOND + j moves to row
//   j·FIRST + i. The first step goes over i, in a SPLIT pass or, if FOLD, as the ROWS pass loads. The COLUMNS
//   pass goes over j.
// - A row too long for one group is dealt into PIECES, which are transformed apart and stored side by side.
//   The last stage of the COLUMNS pass joins them.
//
// EACH_STAGE(DO) expands to DO(stage, radix, done, next radix) for each stage. Before a stage, transforms of
// `done` points are complete. Stages are macros because points stay in registers only if every loop unrolls, and
// some compilers give up on a loop whose bound is a function's argument.

#define ROWS 0
#define SPLIT 1
#define COLUMNS 2
#define WIDTH (N / PIECES)
#define UNROLLED _Pragma("unroll") for

typedef real2 number;
// Numbers are sliced as integers; NVIDIA's compiler moves a double out of its registers to write half of it.
#define SLICE(bits, part) ((WORD *)&(bits))[part]

#if FP64
typedef uint4 number_bits;
#define as_bits as_uint4
#define as_number as_double2
#else
typedef uint2 number_bits;
#define as_bits as_uint2
#define as_number as_float2
#endif

// The real and imaginary parts of exp(-2πik/radix), by stage and k.
__constant real turns[STAGES][2 * POINTS] = TURNS;
#define TURN(stage, k) (number)(turns[stage][2 * (k)], turns[stage][2 * (k) + 1])

INLINE number times(number a, number b) {
    return (number)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

INLINE number times_i(number a) { return (number)(-a.y, a.x); }

// Transforms u[0] to u[prime - 1]. For an odd prime, points q and prime - q share their products.
INLINE void transform_prime(number *u, const int prime, const int stage, const int radix) {
    const number first = u[0];
    if (prime == 2) {
        u[0] = first + u[1];
        u[1] = first - u[1];
        return;
    }
    number sums[4], differences[4];
    UNROLLED (int q = 1; q < 4; q++) {
        if (2 * q > prime) continue;
        sums[q] = u[q] + u[prime - q];
        differences[q] = u[q] - u[prime - q];
        u[0] += sums[q];
    }
    UNROLLED (int k = 1; k < 4; k++) {
        if (2 * k > prime) continue;
        number even = first, odd;
        UNROLLED (int q = 1; q < 4; q++) {
            if (2 * q > prime) continue;
            const number turn = TURN(stage, q * k % prime * (radix / prime));
            even += sums[q] * turn.x;
            odd = q == 1 ? differences[q] * turn.y : differences[q] * turn.y + odd;
        }
        u[k] = even + times_i(odd);
        u[prime - k] = even - times_i(odd);
    }
}

// a·exp(-2πik/radix)
INLINE number turned(number a, int k, const int stage, const int radix) {
    if (radix % 4 == 0 && k >= radix / 4) a = -times_i(a), k -= radix / 4;
    return k == 0 ? a : times(a, TURN(stage, k));
}

// Stockham's order: where butterfly i leaves its first output. The others follow `done` apart.
#define PLACE(i, radix, done) ((i) / (done) * (done) * (radix) + (i) % (done))
#define SMALLEST_FACTOR(n) ((n) % 2 == 0 ? 2 : (n) % 3 == 0 ? 3 : (n) % 5 == 0 ? 5 : (n) % 7 == 0 ? 7 : 1)

// A butterfly is itself a Stockham transform, in registers, with a level for each prime factor of its radix.
#define LEVEL(x, stage, radix, done)                                                          \
    if (done < radix) {                                                                       \
        enum { PRIME = SMALLEST_FACTOR(radix / done), COUNT = radix / PRIME };                \
        number u[7], y[radix];                                                                \
        UNROLLED (int i = 0; i < COUNT; i++) {                                                \
            UNROLLED (int q = 0; q < PRIME; q++)                                              \
                u[q] = turned(x[i + q * COUNT], i % done * q * (COUNT / done), stage, radix); \
            transform_prime(u, PRIME, stage, radix);                                          \
            UNROLLED (int q = 0; q < PRIME; q++) y[PLACE(i, PRIME, done) + q * done] = u[q];  \
        }                                                                                     \
        UNROLLED (int r = 0; r < radix; r++) x[r] = y[r];                                     \
    }

// A radix is below 64, so it has at most five levels.
#define AFTER(done, radix) (done * SMALLEST_FACTOR(radix / done))
#define BUTTERFLY(x, stage, radix)                                                                      \
    enum { D1 = AFTER(1, radix), D2 = AFTER(D1, radix), D3 = AFTER(D2, radix), D4 = AFTER(D3, radix) }; \
    LEVEL(x, stage, radix, 1)                                                                           \
    LEVEL(x, stage, radix, D1)                                                                          \
    LEVEL(x, stage, radix, D2)                                                                          \
    LEVEL(x, stage, radix, D3)                                                                          \
    LEVEL(x, stage, radix, D4)

// Thread t does butterflies t + b·THREADS of a stage, where there are that many. Their point r is v[b·radix + r].
#define EACH_BUTTERFLY(radix)                                               \
    UNROLLED (int b = 0; b < (LENGTH / radix + THREADS - 1) / THREADS; b++) \
        if ((b + 1) * THREADS <= LENGTH / radix || t + b * THREADS < LENGTH / radix)
#define EACH_POINT(radix) EACH_BUTTERFLY(radix) UNROLLED (int r = 0; r < radix; r++)

// Point r is twiddled by the r-th power of a root. Products of a few tabulated powers cost less than scattered
// loads of them all.
#define IS_TABULATED(r) (r == 1 || r == 4 || r == 16)
#define JOINS_PIECES(stage) (PASS == COLUMNS && PIECES > 1 && stage == STAGES - 1)
#define FETCH_TWIDDLES(stage, radix, done, next)                                                                  \
    if (stage > 0) EACH_POINT(radix) {                                                                            \
        const uint root = JOINS_PIECES(stage) ? column % WIDTH : (t + b * THREADS) % done * (N / (done * radix)); \
        if (IS_TABULATED(r)) twiddles[stage][b * radix + r] = roots[root * r];                                    \
    }

INLINE number twiddled(number a, number *powers, const int r) {
    const int high = r >= 32 ? 32 : r >= 16 ? 16 : r >= 8 ? 8 : r >= 4 ? 4 : r >= 2 ? 2 : 1;
    if (!IS_TABULATED(r))
        powers[r] = r == high ? times(powers[r / 2], powers[r / 2]) : times(powers[high], powers[r - high]);
    return times(a, powers[r]);
}

// Padding keeps the first stage's strided stores off each other's banks.
#define PADDED(position) ((position) + PAD * ((position) / FIRST_RADIX))
#define LANE_STEP (PASS == ROWS ? PADDED(LENGTH) : 1)
#define SLOT_STEP (PASS == ROWS ? 1 : LANES)
#define SLOT(start, offset) (slots + lane * LANE_STEP + PADDED(start) * SLOT_STEP)[PADDED(offset) * SLOT_STEP]
// In place, other threads overwrite what this one has loaded.
#define FENCES (CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

#define EXCHANGE(radix, done, next)                                                                               \
    number_bits bits[POINTS];                                                                                     \
    UNROLLED (int e = 0; e < POINTS; e++) bits[e] = as_bits(v[e]);                                                \
    UNROLLED (int part = 0; part < PARTS; part++) {                                                               \
        if (done > 1 || part > 0) barrier(FENCES);                                                                \
        EACH_POINT(radix) SLOT(PLACE(t + b * THREADS, radix, done), r * done) = SLICE(bits[b * radix + r], part); \
        barrier(FENCES);                                                                                          \
        EACH_POINT(next) SLICE(bits[b * next + r], part) = SLOT(t + b * THREADS, r * (LENGTH / next));            \
    }                                                                                                             \
    UNROLLED (int e = 0; e < POINTS; e++) v[e] = as_number(bits[e]);

#define STAGE(stage, radix, done, next)                                                                            \
    if (!EARLY_TWIDDLES) FETCH_TWIDDLES(stage, radix, done, next)                                                  \
    EACH_BUTTERFLY(radix) {                                                                                        \
        number *x = v + b * radix;                                                                                 \
        if (stage > 0) UNROLLED (int r = 1; r < radix; r++) x[r] = twiddled(x[r], twiddles[stage] + b * radix, r); \
        BUTTERFLY(x, stage, radix)                                                                                 \
    }                                                                                                              \
    if (stage < STAGES - 1) {                                                                                      \
        EXCHANGE(radix, done, next)                                                                                \
    }

// Point r of a thread's butterfly b, as the first stage loads it and as the last stores it. Constant offsets are
// kept apart from the thread's own, so that they cost no instruction.
#if PASS == ROWS
#define SOURCE(b, r) (in + t * PIECES)[(b * THREADS + r * (LENGTH / FIRST_RADIX)) * PIECES]
#define TARGET(b, r) (out + t)[b * THREADS + r * (LENGTH / LAST_RADIX)]
#else
#define DOWN ((size_t)N * (PASS == SPLIT ? 1 : FIRST))
#define OFFSET(position) ((position) / PIECES * DOWN + (position) % PIECES * WIDTH)
#define SOURCE(b, r) (in + OFFSET(t + b * THREADS))[OFFSET(r * (LENGTH / FIRST_RADIX))]
#define TARGET(b, r) (out + t * DOWN)[b * THREADS * DOWN + r * (PIECES > 1 ? WIDTH : LENGTH / LAST_RADIX * DOWN)]
#endif

// With `restrict` on the roots, the compiler would sink their early loads back behind the barriers.
__kernel void fft(__global const number *in, __global number *out, __global const number *roots,
                  const uint first_group) {
    __local WORD slots[PADDED(LENGTH) * LANES];
    const uint id = get_local_id(0), group = first_group + get_group_id(0);
    number v[POINTS], twiddles[STAGES][POINTS];

#if PASS == ROWS
    const uint lane = id / THREADS, t = id % THREADS, piece = group * LANES + lane, column = 0;
    const uint j = piece / PIECES / FIRST, i = piece / PIECES % FIRST;
    const bool is_inside = N * PIECES % LANES == 0 || piece < N * PIECES;
    in += (size_t)(FOLD ? j : i * (N / FIRST) + j) * N + piece % PIECES;
    out += (size_t)piece * LENGTH;
#else
    const uint lane = id % LANES, t = id / LANES, groups_across = (WIDTH + LANES - 1) / LANES;
    const uint column = group % groups_across * LANES + lane, j = group / groups_across;
    const bool is_inside = WIDTH % LANES == 0 || column < WIDTH;
    const size_t start = (size_t)(PASS == SPLIT ? j * FIRST : j) * N + column;
    in += start;
    out += start;
#endif

    if (is_inside) {
        EACH_POINT(FIRST_RADIX) v[b * FIRST_RADIX + r] = SOURCE(b, r);
#if FOLD
        // The FIRST groups that need the same rows run together, so the cache serves all but one of them.
        UNROLLED (int other = 1; other < FIRST; other++) {
            const number weight = roots[other * i % FIRST * (N / FIRST)];
            in += (size_t)(N / FIRST) * N;
            EACH_POINT(FIRST_RADIX) v[b * FIRST_RADIX + r] += times(SOURCE(b, r), weight);
        }
        const number twiddle = roots[j * i];
        EACH_POINT(FIRST_RADIX) v[b * FIRST_RADIX + r] = times(v[b * FIRST_RADIX + r], twiddle);
#endif
    }

#if EARLY_TWIDDLES
    // Where registers allow, fetched with the points, so that no stage waits for memory.
    EACH_STAGE(FETCH_TWIDDLES)
#endif
    EACH_STAGE(STAGE)

    if (!is_inside) return;
    EACH_POINT(LAST_RADIX) {
        number point = v[b * LAST_RADIX + r];
        if (PASS == SPLIT) point = times(point, roots[j * (t + b * THREADS + r * (LENGTH / LAST_RADIX))]);
        TARGET(b, r) = point;
    }
}
