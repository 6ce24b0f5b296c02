// The arithmetic peak. A thread turns PAIRS points about the origin, STEPS times, with two multiply-adds a step.
// Turning keeps their size, so the answer depends on every step, and no value overflows or fades to zero.
// `vector` is one real on a GPU, and as many as a register holds on a CPU.

__kernel void turn(__global const vector *restrict seeds, __global vector *restrict sums, const real angle,
                   const uint first_group) {
    const size_t id = (size_t)first_group * GROUP_SIZE + get_global_id(0);
    vector x[PAIRS], y[PAIRS];
#pragma unroll
    for (int pair = 0; pair < PAIRS; pair++) {
        x[pair] = seeds[id] + (real)pair / PAIRS;
        y[pair] = seeds[id];
    }

#pragma unroll 1
    for (int lap = 0; lap < STEPS / UNROLLED; lap++) {
#pragma unroll
        for (int step = 0; step < UNROLLED; step++) {
#pragma unroll
            for (int pair = 0; pair < PAIRS; pair++) x[pair] = angle * y[pair] + x[pair];
#pragma unroll
            for (int pair = 0; pair < PAIRS; pair++) y[pair] = -angle * x[pair] + y[pair];
        }
    }

    vector sum = x[0] + y[0];
#pragma unroll
    for (int pair = 1; pair < PAIRS; pair++) sum += x[pair] + y[pair];
    sums[id] = sum;
}
